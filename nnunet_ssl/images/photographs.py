"""PNG, JPEG, BMP and TIFF images, and TIFF stacks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from nnunet_ssl.files import read_json, write_json
from nnunet_ssl.images.faults import MAX_PIXELS, FileFault, require_size
from nnunet_ssl.images.geometry import Geometry
from nnunet_ssl.images.names import JPEG, TIFF, ending, stem
from nnunet_ssl.images.scan import Scan

GREY_MODES = ("L", "I", "F", "I;16", "I;16L", "I;16B")
FAINT = 64
PHOTOMETRIC, PLANAR = 262, 284  # TIFF tags


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF"]) as image:
            require_size(path, image.size, MAX_PIXELS)
            yield image
    except Image.DecompressionBombError:
        raise FileFault(path, f"Its size is beyond the limit of {MAX_PIXELS:,}.", "Cut it into tiles.") from None


def is_turned(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9)


def pages(path: Path, image: Image.Image) -> Iterator[Image.Image]:
    """The slices of a TIFF stack, or the one picture of any other file, turned as a viewer shows them."""
    count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    require_size(path, (*image.size, count))
    size = image.size
    for page in ImageSequence.Iterator(image) if count > 1 else [image]:
        if page.size != size:
            raise FileFault(path, "Its pages differ in size.", "Save the full-size page alone.")
        yield ImageOps.exif_transpose(page) if is_turned(page) else page


def scan_of(path: Path, voxels: np.ndarray, plain: bool, turned: bool) -> Scan:
    notes = ("It was turned as its EXIF orientation says.",) if turned else ()
    if voxels.shape[1] == 1:
        return Scan(voxels, Geometry(voxels.shape[1:], flat=True), plain and not turned, notes)
    # nnU-Net keeps a stack's spacing in CASE.json.
    beside = [path.with_name(f"{name}.json") for name in (stem(path), re.sub(r"_\d{4}$", "", stem(path)))]
    for file in filter(Path.is_file, beside):
        spacing = np.array(read_json(file)["spacing"], float)
        if spacing.shape != (3,) or not (spacing > 0).all():
            raise FileFault(file, "Its spacing is not three positive numbers.", "Give them in the order z, y, x.")
        return Scan(voxels, Geometry(voxels.shape[1:], np.diag([*spacing[::-1], 1])), notes=notes)
    note = 'A TIFF stack has no spacing, so 1 was taken. Put {"spacing": [z, y, x]} in NAME.json beside it.'
    return Scan(voxels, Geometry(voxels.shape[1:]), notes=(*notes, note))


def is_deep_color(image: Image.Image) -> bool:
    """Whether the file has 16 bits per colour, of which Pillow keeps the upper 8. Ask before it is decoded."""
    modes = str(getattr(image, "tile", ""))
    return image.format != "BMP" and image.mode not in GREY_MODES and ";16" in modes


def is_plain(path: Path, image: Image.Image) -> bool:
    """Whether the file is what its ending says, in a form that nnU-Net's decoders and ours read alike."""
    tags = getattr(image, "tag_v2", {})
    return (
        image.format != "JPEG"
        and image.format == Image.registered_extensions().get(ending(path))
        and image.mode in (*GREY_MODES, "RGB")
        and "transparency" not in image.info
        and getattr(image, "n_frames", 1) == 1
        and tags.get(PHOTOMETRIC, 1) in (1, 2)
        and tags.get(PLANAR, 1) == 1
    )


def read(path: Path) -> Scan:
    """One channel if the picture is grey, however it is stored, else red, green and blue. Alpha is dropped."""
    with opened(path) as image:
        deep, plain, turned = is_deep_color(image), is_plain(path, image), is_turned(image)
        slices = [np.asarray(page if page.mode in GREY_MODES else _rgb(page)) for page in pages(path, image)]
    voxels = np.stack([np.atleast_3d(pixels).transpose(2, 0, 1) for pixels in slices], axis=1)
    if len(voxels) == 3 and is_grey(voxels):
        voxels, plain = voxels[:1], False
    scan = scan_of(path, voxels, plain and not deep, turned)
    if deep and voxels.max() < FAINT:
        raise FileFault(path, "It has 16 bits per colour and uses few of the upper 8.", "Save it as 8-bit colour.")
    return replace(scan, notes=(*scan.notes, "Its 16 bits per colour were cut to 8.")) if deep else scan


def is_grey(voxels: np.ndarray) -> bool:
    return all(np.array_equal(voxels[0], channel) for channel in voxels[1:])


def has_color(path: Path) -> bool:
    """False also for a file that cannot be read: reading it for its pixels will name it."""
    try:
        with opened(path) as image:
            return image.mode not in GREY_MODES and not is_grey(np.asarray(_rgb(image)).transpose(2, 0, 1))
    except OSError, SyntaxError, ValueError, FileFault:
        return False


def write(path: Path, voxels: np.ndarray, geometry: Geometry, case: str) -> None:
    """Write `voxels` (channel, z, y, x), of one or three channels, without loss; ValueError if the format cannot."""
    assert ending(path) not in JPEG
    kinds: list[type] = [np.uint8]
    if len(voxels) == 1 and ending(path) != ".bmp":
        kinds += [np.uint16, np.int32, np.float32] if ending(path) in TIFF else [np.uint16]
    with np.errstate(invalid="ignore"):
        kind = next((kind for kind in kinds if kind is np.float32 or (voxels.astype(kind) == voxels).all()), None)
    if kind is None:
        raise ValueError(f"Its values, from {voxels.min():g} to {voxels.max():g}, do not fit")
    slices: np.ndarray = np.moveaxis(voxels.astype(kind, copy=False), 0, -1)
    first, *rest = (Image.fromarray(pixels if len(voxels) == 3 else pixels[..., 0]) for pixels in slices)
    if ending(path) in TIFF:
        first.save(path, save_all=True, append_images=rest, compression="tiff_adobe_deflate")
    else:
        first.save(path, compress_level=1)  # several times faster than the default, and little larger
    if rest:
        write_json(path.with_name(f"{case}.json"), {"spacing": geometry.spacing})


def _rgb(image: Image.Image) -> Image.Image:
    return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")
