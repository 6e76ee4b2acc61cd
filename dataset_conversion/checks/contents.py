"""Each case on its own: whether its files can be read and fit together."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
lazy from nnunetv2.imageio.reader_writer_registry import Tiff3DIO, determine_reader_writer_from_dataset_json

from nnunet_ssl.images import FileFault, Geometry, Scan, read_image, read_labels
from nnunet_ssl.images.geometry import mismatch
from nnunet_ssl.images.names import TIFF
from nnunet_ssl.images.resizing import distinct
from nnunet_ssl.parallel import parallel_map
from nnunet_ssl.pictures import TILE, fullest_slice, overlay

from ..label_map import unknown_fault
from ..raw_dataset import RawDataset, StoredCase
from ..report import Report

SAMPLED_VOXELS = 20_000
RECONVERT = "Bring it in with nnUNetSSL_convert folder or nnUNetSSL_add_unlabeled, which write it in a plain form."


@dataclass
class Facts:
    """What the checks across cases need of one whose images can be read."""

    geometry: Geometry
    digest: str
    ranges: np.ndarray  # (channel, 2): the 1st and 99th percentile
    labels: list[int] = field(default_factory=list)
    picture: Image.Image | None = None


def examine_cases(
    dataset: RawDataset, report: Report, pictured: Collection[StoredCase], workers: int | None
) -> dict[StoredCase, Facts]:
    def examine(case: StoredCase) -> tuple[Facts | None, Report]:
        own = Report()
        return _examine(dataset, case, case in pictured, own), own

    facts = {}
    for case, (found, own) in zip(
        dataset.cases, parallel_map(examine, dataset.cases, "Checking", workers), strict=True
    ):
        report.errors += own.errors
        report.warnings += own.warnings
        if found:
            facts[case] = found
    return facts


def _examine(dataset: RawDataset, case: StoredCase, pictured: bool, report: Report) -> Facts | None:
    read = [_read(dataset, file, report, is_mask=False) for file in case.images]
    mask, _ = _read(dataset, case.label, report, is_mask=True) if case.label else (None, 0)
    scans = [scan for scan, _ in read if scan]
    values = distinct(mask.voxels) if mask else []
    if case.label and (unknown := sorted(set(values) - set(dataset.label_values))):
        report.errors.append(unknown_fault(case.label, unknown, "Mend the mask, or add the label to dataset.json."))
    if len(scans) < len(case.images):
        return None

    geometry, wanted = scans[0].geometry, len(dataset.conversion.channel_names)
    if (channels := sum(count for _, count in read)) != wanted:
        remedy = "Add the missing channel files." if channels < wanted and not dataset.conversion.color else RECONVERT
        report.errors.append(FileFault(case.images[0], f"The case has {channels} of {wanted} channels.", remedy))
    for file, scan in [*zip(case.images[1:], scans[1:], strict=True), (case.label, mask)]:
        if file and scan and not _agree(scan.geometry, geometry):
            report.errors.append(mismatch(file, scan.geometry, geometry))
    for file, scan in zip(case.images, scans, strict=True):
        low, high = scan.voxels.min(), scan.voxels.max()
        if not np.isfinite([low, high]).all():
            remedy = "Replace them, say with the background's value."
            report.errors.append(FileFault(file, "It holds NaN or infinite values.", remedy))
        elif low == high:
            report.warnings.append(FileFault(file, f"Every voxel is {low:g}.", "Remove the case if that is a fault."))

    whole = Scan.stack(scans)
    facts = Facts(geometry, whole.digest(), _ranges(whole), values)
    if pictured:
        fits = mask and mask.geometry.shape == geometry.shape
        facts.picture = _picture(whole, mask if fits else None, dataset.description["labels"].get("ignore"))
    return facts


def _read(dataset: RawDataset, file: Path, report: Report, *, is_mask: bool) -> tuple[Scan | None, int]:
    """The file, and the number of channels that nnU-Net will find in it."""
    try:
        scan = read_labels(file) if is_mask else read_image(file)
    except FileFault as fault:
        report.errors.append(FileFault(*fault.args))
        return None, 0
    report.note(file, scan.notes)
    if scan.plain:
        return scan, len(scan.voxels)

    reader = _stock_reader(dataset, scan)
    try:
        voxels, properties = reader.read_seg(str(file)) if is_mask else reader.read_images([str(file)])
    except Exception as error:  # each of its decoders has errors of its own
        detail = (str(error).strip().splitlines() or [""])[-1]
        report.errors.append(FileFault(file, f"nnU-Net cannot read it: {detail}", RECONVERT))
        return scan, len(scan.voxels)
    if is_mask and (len(voxels) > 1 or distinct(voxels) != distinct(scan.voxels)):
        report.errors.append(FileFault(file, "nnU-Net does not read it as one channel of labels.", RECONVERT))
    elif scan.geometry.affine is not None:
        spacing = sorted(properties["spacing"][scan.geometry.flat :])
        if not np.allclose(spacing, sorted(scan.spacing), rtol=1e-2):
            report.errors.append(FileFault(file, "nnU-Net reads another spacing from it than the true one.", RECONVERT))
    return scan, len(voxels)


def _stock_reader(dataset: RawDataset, scan: Scan) -> Any:
    if dataset.conversion.file_ending in TIFF and not scan.geometry.flat:
        return Tiff3DIO()
    return determine_reader_writer_from_dataset_json(dataset.description, verbose=False)()


def _agree(own: Geometry, image: Geometry) -> bool:
    """nnU-Net's integrity check allows the spacing no more than rounding."""
    return own.coincides(image) and own.flat == image.flat and np.allclose(own.spacing, image.spacing)


def _ranges(scan: Scan) -> np.ndarray:
    shape = scan.geometry.shape
    step = max(1, round((math.prod(shape) / SAMPLED_VOXELS) ** (1 / (3 - scan.geometry.flat))))
    sample = np.nan_to_num(scan.voxels[:, ::step, ::step, ::step].reshape(len(scan.voxels), -1), posinf=0, neginf=0)
    return np.percentile(sample.astype(np.float32), [1, 99], axis=1).T


def _picture(image: Scan, mask: Scan | None, ignore: int | None) -> Image.Image:
    labels = np.zeros(image.geometry.shape, np.uint8) if mask is None else mask.voxels[0]
    labels = labels if ignore is None else labels * (labels != int(ignore))
    index, step = fullest_slice(labels), max(1, max(labels.shape[1:]) // (2 * TILE))
    return overlay(image.voxels[:, index, ::step, ::step], labels[index, ::step, ::step])
