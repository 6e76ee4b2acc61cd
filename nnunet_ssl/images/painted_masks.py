"""Masks saved as pictures: grey, palette, colour, transparent or JPEG."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
lazy from scipy.ndimage import minimum_filter

from nnunet_ssl.images import photographs
from nnunet_ssl.images.faults import FileFault
from nnunet_ssl.images.scan import Scan

COLOR = 1 << 24  # a colour's label value is this plus 0xBBGGRR, which sorts red, green, blue
HALF_RANGE = 128
PLATEAU = 9  # pixels; wider than the blur of one JPEG block
LOSSLESS = "Save the masks as PNG, from the tool that drew them."


def color_value(red: int, green: int, blue: int) -> int:
    return red if red == green == blue else COLOR | blue << 16 | green << 8 | red


def color_of(value: int) -> tuple[int, ...]:
    return (value,) * 3 if value < COLOR else tuple(value.to_bytes(4, "little")[:3])


def value_text(value: int) -> str:
    return "#" + bytes(color_of(value)).hex() if COLOR <= value < 2 * COLOR else str(value)


def read(path: Path) -> Scan:
    palette: dict[int, tuple[int, ...]] = {}
    with photographs.opened(path) as image:
        if photographs.is_deep_color(image):
            raise FileFault(path, "It has 16 bits per colour, which cannot be read exactly.", "Save it as grey.")
        plain = photographs.is_plain(path, image) and image.mode in photographs.GREY_MODES
        turned = photographs.is_turned(image)
        if image.format in ("JPEG", "MPO"):
            slices = [_from_jpeg(path, page) for page in photographs.pages(path, image)]
        else:
            slices = [_values(page, palette) for page in photographs.pages(path, image)]
    return replace(photographs.scan_of(path, np.stack(slices)[None], plain, turned), palette=palette)


def _values(image: Image.Image, palette: dict[int, tuple[int, ...]]) -> np.ndarray:
    if image.mode in photographs.GREY_MODES:
        return np.asarray(image)
    if image.mode == "P":
        table = np.resize(image.getpalette() or [0], (256, 3)).tolist()
        used = {index: tuple(table[index]) for index in np.flatnonzero(image.histogram()).tolist()}
        # Labelling tools put classes in the indices and colour them for show. Picture editors order the palette
        # as they like, which shows as greys or as black at another index than 0.
        by_editor = all(len(set(color)) == 1 for color in used.values()) or any(
            index and not any(color) for index, color in used.items()
        )
        if not by_editor or len(set(used.values())) < len(used):
            palette |= used
            return np.asarray(image)
    *colors, alpha = np.asarray(image.convert("RGBA")).transpose(2, 0, 1)
    if alpha.min() < 255 and not any(np.ptp(channel) for channel in colors):
        return alpha
    if np.ptp(alpha):
        colors = [channel * (alpha > 0) for channel in colors]
    red, green, blue = colors
    is_grey = (red == green) & (red == blue)
    if is_grey.all():
        return red if red.any() or not np.ptp(alpha) else alpha
    return np.where(is_grey, red, COLOR | blue.astype(np.int32) << 16 | green.astype(np.int32) << 8 | red)


def _from_jpeg(path: Path, image: Image.Image) -> np.ndarray:
    """JPEG blurs every value, so only black against white can be recovered: as 0 and 255."""
    if image.mode != "L":
        image = image.convert("RGB")
        sample = np.asarray(image.reduce(4)).astype(np.int16)
        if np.abs(sample[..., :2] - sample[..., 1:]).max() > HALF_RANGE // 2:
            raise FileFault(path, "It is a coloured JPEG, whose classes compression has mixed.", LOSSLESS)
    grey = np.asarray(image.convert("L"))
    if grey.max() <= 1:
        return grey
    between = (grey >= HALF_RANGE // 4) & (grey < 2 * HALF_RANGE - HALF_RANGE // 4)
    if grey.max() < HALF_RANGE or (between.any() and has_plateau(between, PLATEAU)):
        raise FileFault(path, "It is a JPEG with grey classes, which compression has mixed.", LOSSLESS)
    return (grey >= HALF_RANGE) * np.uint8(255)


def has_plateau(region: np.ndarray, width: int) -> bool:
    """Whether a square fits into `region`, which is then more than an outline."""
    return bool(minimum_filter(region, width, mode="constant").any())
