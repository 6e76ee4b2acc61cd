"""Time nnUNetSSL_convert and nnUNetSSL_check on synthetic photographs, beside what users would do without them.

    python benchmarks/conversion.py [--counts 1000 10000] [--size 192 144]

The peer of conversion is the usual script, which saves each image and thresholded mask as PNG with Pillow and checks
nothing. The peer of the check is nnU-Net's integrity check. Each step is a process of its own with one worker, and
the figures are its time, start-up included, and its peak memory.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import header, nnunet_folders, row, run
from PIL import Image, ImageDraw

USUAL_SCRIPT = """
import sys, pathlib
from PIL import Image
source, target = map(pathlib.Path, sys.argv[1:])
target.mkdir()
for file in (source / "images").iterdir():
    Image.open(file).convert("RGB").save(target / f"{file.stem}_0000.png")
    mask = Image.open(source / "masks" / file.name).convert("L")
    mask.point(lambda value: value >= 128).save(target / f"{file.stem}.png")
"""
STOCK_CHECK = """
import sys
from nnunetv2.experiment_planning.verify_dataset_integrity import verify_dataset_integrity
verify_dataset_integrity(sys.argv[1], 1)
"""


def make_photographs(folder: Path, count: int, size: tuple[int, int]) -> None:
    """Smooth JPEG images with JPEG masks, as in Kvasir-SEG."""
    random = np.random.default_rng(0)
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for index in range(count):
        coarse = Image.fromarray(random.integers(0, 256, (9, 12, 3), np.uint8))
        coarse.resize(size, Image.Resampling.BILINEAR).save(folder / f"images/{index}.jpg", quality=90)
        mask, corner = Image.new("L", size), random.uniform(0, 0.5, 2) * size
        ImageDraw.Draw(mask).ellipse([*corner, *(corner + 0.4 * np.array(size))], fill=255)
        mask.save(folder / f"masks/{index}.jpg", quality=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--counts", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--size", type=int, nargs=2, default=[192, 144], metavar=("WIDTH", "HEIGHT"))
    options = parser.parse_args()
    header("Photographs", "Convert, with its check", "Usual script", "Check alone", "nnU-Net's check")
    for count in options.counts:
        with tempfile.TemporaryDirectory() as scratch:
            source, raw = Path(scratch, "source"), Path(scratch, "raw")
            make_photographs(source, count, tuple(options.size))
            folders = ["--images", source / "images", "--labels", source / "masks"]
            commands = [
                ["nnUNetSSL_convert", "folder", *folders, "-d", 1, "--name", "Photos", "-np", 1],
                [sys.executable, "-c", USUAL_SCRIPT, source, Path(scratch, "usual")],
                ["nnUNetSSL_check", "-d", 1, "-np", 1],
                [sys.executable, "-c", STOCK_CHECK, raw / "Dataset001_Photos"],
            ]
            row(f"{count:,}", *(run(*command, environment=nnunet_folders(Path(scratch))) for command in commands))


if __name__ == "__main__":
    main()
