"""Reading and writing one file of any supported format. The decoders are imported when first needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnunet_ssl.images import painted_masks, photographs
from nnunet_ssl.images.faults import FileFault
from nnunet_ssl.images.geometry import Geometry
from nnunet_ssl.images.listing import is_dicom
from nnunet_ssl.images.names import ENDINGS, ITK_READERS, NIFTI, PHOTOGRAPHS, ending
from nnunet_ssl.images.scan import Scan
lazy from nnunet_ssl.images import dicom, itk, nifti

WHOLE_NUMBER_TOLERANCE = 1e-2  # NIfTI's scale factor leaves label 1 as 0.999 or 1.002


def read_image(path: Path) -> Scan:
    """Read an image file, or the folder of a DICOM series."""
    with _decoding(path):
        if path.is_dir() or is_dicom(path):
            return dicom.read(path)
        if ending(path) in NIFTI:
            return nifti.read(path)
        if ending(path) in ITK_READERS:
            return itk.read(path)
        if ending(path) in PHOTOGRAPHS:
            return photographs.read(path)
    raise FileFault(path, "It is in no supported format.", f"Save it as one of {', '.join(ENDINGS)}.")


def read_labels(path: Path) -> Scan:
    """Read a mask as one channel of integers, with the values that the file holds.

    A JPEG mask reads as 0 and 255, and a colour as `painted_masks.color_value`.
    """
    with _decoding(path):
        scan = painted_masks.read(path) if ending(path) in PHOTOGRAPHS else read_image(path)
    if len(scan.voxels) > 1:
        raise FileFault(path, f"It has {len(scan.voxels)} layers.", "Merge them into one map with a value per class.")
    if scan.voxels.dtype.kind != "f":
        return scan
    if not np.isfinite(scan.voxels).all():
        raise FileFault(path, "It holds NaN or infinite values.", "Set them to 0, the background.")
    whole = np.rint(scan.voxels)
    error = np.abs(whole - scan.voxels).max()
    if error > WHOLE_NUMBER_TOLERANCE:
        raise FileFault(path, "It holds fractions, not labels.", "Resample masks with nearest-neighbour interpolation.")
    return replace(scan, voxels=compact(whole), plain=scan.plain and not error)


def compact(labels: np.ndarray) -> np.ndarray:
    """Whole numbers in the smallest type that holds them."""
    low, high = int(labels.min()), int(labels.max())
    return labels.astype(np.uint8 if low >= 0 and high < 2**8 else np.uint16 if low >= 0 and high < 2**16 else np.int32)


def write_voxels(path: Path, voxels: np.ndarray, geometry: Geometry, case: str) -> None:
    """Write `voxels` (channel, z, y, x) in the format that `path` ends in. Only photographs hold several channels."""
    if ending(path) in PHOTOGRAPHS:
        photographs.write(path, voxels, geometry, case)
    elif ending(path) in NIFTI:
        nifti.write(path, voxels[0], geometry)
    else:
        itk.write(path, voxels[0], geometry)


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    if not path.exists():
        raise FileFault(path, "It does not exist.", "Restore it, or mend the link to it.")
    try:
        yield
    except FileFault, MemoryError, ImportError:
        raise
    except Exception as error:  # on a damaged file, the decoders raise errors of a dozen kinds
        detail = (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".")
        raise FileFault(path, f"It cannot be read: {detail}.", "Copy or export it again, or remove it.") from error
