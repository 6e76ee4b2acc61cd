"""Labels and heat maps drawn over images."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
lazy from matplotlib import colormaps

TILE = 224
CAPTION_HEIGHT = 14


def label_color(label: int) -> tuple[int, int, int]:
    """Hues a golden angle apart, so that neighbouring labels differ however many there are."""
    red, green, blue = colorsys.hsv_to_rgb((label - 1) * 0.381966 % 1, 0.85, 255)
    return round(red), round(green), round(blue)


def fullest_slice(labels: np.ndarray) -> int:
    """The index along the first axis with the most foreground; the middle one if there is none."""
    areas = (labels > 0).reshape(len(labels), -1).sum(1)
    return int(areas.argmax()) if areas.any() else len(labels) // 2


def overlay(image: np.ndarray, labels: np.ndarray | None = None) -> Image.Image:
    """Draw `labels` (height, width) over `image` (channel, height, width): three channels as RGB, else the first."""
    pixels = _display(image)
    if labels is not None:
        for label in np.unique(labels[labels > 0]):
            pixels[labels == label] = 0.55 * pixels[labels == label] + 0.45 * np.array(label_color(int(label)))
    return Image.fromarray(pixels.astype(np.uint8))


def heat_overlay(image: np.ndarray, heat: np.ndarray) -> Image.Image:
    """Draw `heat` (height, width), from blue at its lowest value to red at its highest, over `image`."""
    colors = 255 * colormaps["jet"]((heat - heat.min()) / (np.ptp(heat) or 1))[..., :3]
    return Image.fromarray((0.6 * _display(image) + 0.4 * colors).astype(np.uint8))


def sheet(tiles: Sequence[tuple[str, Image.Image]], columns: int) -> Image.Image:
    """A grid of captioned pictures, each scaled to fit a square."""
    columns = min(columns, len(tiles))
    height = TILE + CAPTION_HEIGHT
    page = Image.new("RGB", (columns * TILE, -(-len(tiles) // columns) * height))
    for index, (caption, picture) in enumerate(tiles):
        tile = Image.new("RGB", (TILE, height))
        zoom = (TILE - 2) / max(picture.size)
        size = max(1, round(picture.width * zoom)), max(1, round(picture.height * zoom))
        tile.paste(picture.resize(size, Image.Resampling.NEAREST), (1, CAPTION_HEIGHT))
        ImageDraw.Draw(tile).text((2, 1), caption, fill="white")
        page.paste(tile, (index % columns * TILE, index // columns * height))
    return page


def _display(image: np.ndarray) -> np.ndarray:
    shown = np.nan_to_num(image if len(image) == 3 else image[[0, 0, 0]]).astype(np.float32)
    low, high = np.percentile(shown, [0.5, 99.5])
    return np.moveaxis(255 * np.clip((shown - low) / (high - low or 1), 0, 1), 0, -1)
