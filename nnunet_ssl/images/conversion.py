"""The form of a data set's files: bringing a user's image to it, and a mask back from it."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from nnunet_ssl.errors import InputError
from nnunet_ssl.files import atomic, require_format
from nnunet_ssl.images.faults import FileFault, times
from nnunet_ssl.images.finding import Source, group_channels, require_images
from nnunet_ssl.images.geometry import Geometry, align
from nnunet_ssl.images.io import compact, read_image, write_voxels
from nnunet_ssl.images.names import DICOM, JPEG, NIFTI, PHOTOGRAPHS, TIFF, ending
from nnunet_ssl.images.painted_masks import COLOR, color_of
from nnunet_ssl.images.photographs import is_grey
from nnunet_ssl.images.resizing import Size, resize_image, resize_labels
from nnunet_ssl.images.scan import Scan
lazy from nnunet_ssl.images import nifti

RECORD_KEY = "nnunet_ssl_conversion"
RECORD_FORMAT = 1
COLOR_NAMES = (("r", "g", "b"), ("red", "green", "blue"), ("rgb_to_0_1",) * 3)
LUMINANCE = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Converted:
    source: Source
    files: tuple[Path, ...]  # what was written, in channel order
    original: Geometry  # the source's
    geometry: Geometry  # the written files'
    digest: str  # see Scan.digest
    notes: tuple[str, ...]  # what was odd about the source; show them to the user


@dataclass(frozen=True)
class Conversion:
    file_ending: str
    channel_names: tuple[str, ...]
    color: bool = False  # the three channels are one RGB file
    dimensions: int | None = None  # 2 or 3; None if the data set does not say
    size: Size | None = None
    # From a value in the user's masks to the data set's label. The first value of a label is the one to go back to.
    label_values: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset_json: Mapping[str, Any]) -> Conversion:
        """The conversion recorded in dataset.json, or, for a data set made otherwise, one that changes the format."""
        channels = dataset_json.get("channel_names") or dataset_json["modality"]
        names, file_ending = tuple(channels[key] for key in sorted(channels, key=int)), dataset_json["file_ending"]
        if (record := dataset_json.get(RECORD_KEY)) is None:
            color = file_ending in PHOTOGRAPHS and tuple(name.lower() for name in names) in COLOR_NAMES
            return cls(file_ending, names, color, 2 if file_ending in (".png", ".bmp") else None)
        require_format(Path("dataset.json"), record.get("format"), RECORD_FORMAT)
        size = tuple(record["size"]) if record["size"] else None
        return cls(file_ending, names, record["color"], record["dimensions"], size, dict(record["label_values"]))

    def record(self) -> dict[str, Any]:
        """The entries of dataset.json from which `of` makes this conversion again."""
        return {
            "channel_names": {str(index): name for index, name in enumerate(self.channel_names)},
            "file_ending": self.file_ending,
            RECORD_KEY: {
                "format": RECORD_FORMAT,
                "color": self.color,
                "dimensions": self.dimensions,
                "size": self.size,
                "label_values": list(self.label_values.items()),
            },
        }

    def find(self, folder: Path) -> list[Source]:
        """The cases in and below `folder`, in any form that `apply` takes. `folder` may be a single image."""
        return group_channels(require_images(folder), 1 if self.color else len(self.channel_names), self.channel_names)

    def apply(self, source: Source, folder: Path, case: str) -> Converted:
        """Write `source` as folder/CASE_0000.ENDING, ... Files that need no change are copied."""
        scans = [read_image(file) for file in source.files]
        original = scans[0].geometry
        scan = self._fitted(source.files[0], _stacked(source, scans))
        planes = [scan.voxels] if self.color else [plane[None] for plane in scan.voxels]
        files = tuple(folder / f"{case}_{index:04d}{self.file_ending}" for index in range(len(planes)))
        if scan.plain and len(files) == len(source.files) and all(map(self.has_format, source.files)):
            for file, copy in zip(source.files, files, strict=True):
                shutil.copyfile(file, copy)
        else:
            for plane, file in zip(planes, files, strict=True):
                try:
                    write_voxels(file, plane, scan.geometry, case)
                except ValueError as error:
                    cause = f"{error} the data set's {'colour ' * self.color}{self.file_ending} files."
                    raise FileFault(source.files[0], cause, "Save it with the bit depth of the others.") from None
        return Converted(source, files, original, scan.geometry, scan.digest(), scan.notes)

    def undo(self, labels: np.ndarray, converted: Converted, folder: Path, *, source_values: bool = False) -> Path:
        """Write `labels`, which lie on `converted.files`, with the source's name, size and geometry; return the file.

        The format is the source's too, but PNG for JPEG and NIfTI for DICOM. With `source_values`, labels become
        the values of the masks that the data set was made from, such as 255 for 1.
        """
        original, first = converted.original, converted.source.files[0]
        labels = compact(labels.reshape(converted.geometry.shape))
        if original.flat:
            labels = resize_labels(labels[0], (original.shape[2], original.shape[1]))[None]
        path = folder / (converted.source.name + mask_ending(first))
        if any(path.resolve() == file.resolve() for file in converted.source.files):
            raise InputError(f"The mask would replace its own image, {path}. Choose another output folder.")
        voxels = self._source_values(labels, ending(path) in PHOTOGRAPHS) if source_values else labels[None]
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path) as staged:
            if ending(first) in NIFTI:
                nifti.write_like(staged, voxels[0], first)
            else:
                write_voxels(staged, voxels, original, Path(converted.source.name).name)
        return path

    def has_format(self, file: Path) -> bool:
        return file.is_file() and (ending(file) == self.file_ending or {ending(file), self.file_ending} == set(TIFF))

    def _fitted(self, file: Path, scan: Scan) -> Scan:
        """`scan` with the data set's dimensions, channels and size."""
        geometry, wanted = scan.geometry, len(self.channel_names)
        if self.dimensions == 2 and geometry.shape[0] == 1 and not geometry.flat:
            scan = replace(scan, geometry=replace(geometry, flat=True), plain=False)
        if self.dimensions not in (None, 3 - scan.geometry.flat):
            cause = f"It is {3 - geometry.flat}D ({times(geometry.shape[::-1])}); the data set is {self.dimensions}D."
            raise FileFault(file, cause, "Keep 2D and 3D images in separate data sets.")
        if self.color and len(scan.voxels) == 1:
            scan = replace(scan, voxels=scan.voxels.repeat(3, axis=0), plain=False)
        elif wanted == 1 and len(scan.voxels) == 3 and is_grey(scan.voxels):
            scan = replace(scan, voxels=scan.voxels[:1], plain=False)
        elif wanted == 1 and len(scan.voxels) == 3 and ending(file) in PHOTOGRAPHS:
            grey = np.rint(np.tensordot(LUMINANCE, scan.voxels, 1)).astype(np.uint8)[None]
            scan = Scan(
                grey, scan.geometry, notes=(*scan.notes, "It is in colour; it was made grey like the data set.")
            )
        if len(scan.voxels) != wanted:
            cause = f"The case has {len(scan.voxels)} of the data set's {wanted} channels."
            remedy = f"Give {', '.join(self.channel_names)} in one file, or as NAME_0000, NAME_0001 and so on."
            raise FileFault(file, cause, remedy)
        if self.size and scan.geometry.shape != (1, *self.size[::-1]):
            geometry = Geometry((1, *self.size[::-1]), flat=True)
            scan = Scan(resize_image(scan.voxels, self.size), geometry, notes=scan.notes)
        return scan

    def _source_values(self, labels: np.ndarray, painted: bool) -> np.ndarray:
        first_values = {label: value for value, label in reversed(list(self.label_values.items()))}
        values = [first_values.get(label, label) for label in range(int(labels.max()) + 1)]
        if painted and max(first_values.values(), default=0) >= COLOR:
            return np.moveaxis(np.array([color_of(value) for value in values], np.uint8)[labels], -1, 0)
        return compact(np.array(values))[labels][None]


def mask_ending(source_file: Path) -> str:
    """The ending of the mask that `Conversion.undo` writes for an image."""
    own = ending(source_file)
    return ".png" if own in JPEG else ".nii.gz" if own in ("", *DICOM) else own


def _stacked(source: Source, scans: list[Scan]) -> Scan:
    """The channels of all files of a case, on the grid of the first."""
    voxels, notes, first = [], [note for scan in scans for note in scan.notes], scans[0].geometry
    for file, scan in zip(source.files, scans, strict=True):
        if scan.voxels.dtype.kind == "f" and not np.isfinite(scan.voxels).all():
            raise FileFault(file, "It holds NaN or infinite values.", "Replace them, say with the background's value.")
        aligned, note = align(file, scan.voxels, scan.geometry, first)
        voxels.append(aligned)
        notes += [note] if note else []
    # nnU-Net wants the spacings of a case's files equal to the last bit.
    plain = all(scan.plain and np.array_equal(scan.geometry.affine, first.affine) for scan in scans)  # type: ignore[arg-type]
    return Scan(np.concatenate(voxels) if len(voxels) > 1 else voxels[0], first, plain, tuple(dict.fromkeys(notes)))
