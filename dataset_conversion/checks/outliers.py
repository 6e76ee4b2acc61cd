"""Cases that are sound files, but so unlike the labelled ones that a mistake is likely."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from nnunet_ssl.images import FileFault
from nnunet_ssl.images.faults import times

from ..raw_dataset import RawDataset, StoredCase
from ..report import Report
from .contents import Facts

SPACING_FACTOR = 2.5
# nnU-Net normalises these channels with the same numbers in every case, and all others case by case.
ABSOLUTE_CHANNELS = ("ct", "nonorm", "rgb_to_0_1")
AIR = (-3100, -850)  # the lowest values of a CT: air, or the padding outside the scanner's view
RANGE_FACTORS = {True: 3, False: 20}  # for absolute channels, and for the others


def check_outliers(dataset: RawDataset, facts: Mapping[StoredCase, Facts], report: Report) -> None:
    labeled = [found for case, found in facts.items() if case.part == "labeled"]
    if not labeled:
        return
    flat = Counter(found.geometry.flat for found in labeled).most_common(1)[0][0]
    for case, found in facts.items():
        if found.geometry.flat != flat:
            cause = f"It is {3 - found.geometry.flat}D; the labelled cases are {3 - flat}D."
            report.errors.append(FileFault(case.images[0], cause, "Keep 2D and 3D images in separate data sets."))
    facts = {case: found for case, found in facts.items() if found.geometry.flat == flat}
    _check_placeholders(facts, report)
    if "Reorient" not in dataset.description.get("overwrite_image_reader_writer", ""):
        _check_orientations(facts, report)
    _check_spacings(facts, report)
    for channel, name in enumerate(dataset.conversion.channel_names):
        _check_intensities(facts, channel, name, report)


def _check_placeholders(facts: Mapping[StoredCase, Facts], report: Report) -> None:
    unit = [case for case, found in facts.items() if np.allclose(found.geometry.spacing, 1)]
    if len(unit) <= len(facts) / 2:
        cause, remedy = "Its spacing is exactly 1, unlike most.", "If the true spacing was lost, restore it."
        report.warnings += [FileFault(case.images[0], cause, remedy) for case in unit]


def _check_orientations(facts: Mapping[StoredCase, Facts], report: Report) -> None:
    usual = Counter(found.geometry.orientation for found in facts.values()).most_common(1)[0][0]
    remedy = (
        'With "overwrite_image_reader_writer": "SimpleITKIOWithReorient" in dataset.json, nnU-Net turns all alike. '
        "From 2.9 on, it does so for newly planned data sets anyway."
    )
    for case, found in facts.items():
        if usual and found.geometry.orientation not in (usual, ""):
            cause = f"Its axes run {found.geometry.orientation}; most run {usual}."
            report.warnings.append(FileFault(case.images[0], cause, remedy))


def _check_spacings(facts: Mapping[StoredCase, Facts], report: Report) -> None:
    known = np.array([found.geometry.spacing for case, found in facts.items() if case.part == "labeled"])
    low, high, typical = known.min(0) / SPACING_FACTOR, known.max(0) * SPACING_FACTOR, np.median(known, 0)
    for case, found in facts.items():
        spacing = found.geometry.spacing
        if case.part == "unlabeled" and ((spacing < low) | (spacing > high)).any():
            cause = f"Its spacing, {times(spacing[::-1])}, is far from the labelled cases' {times(typical[::-1])}."
            report.warnings.append(FileFault(case.images[0], cause, "Check its header and its units."))


def _check_intensities(facts: Mapping[StoredCase, Facts], channel: int, name: str, report: Report) -> None:
    ranges = {
        case: found.ranges[channel] for case, found in facts.items() if found.digest and channel < len(found.ranges)
    }
    known = np.array([limits for case, limits in ranges.items() if case.part == "labeled"])
    if not len(known):
        return
    lows, widths, typical = known[:, 0], known[:, 1] - known[:, 0], np.median(known, 0)
    if name.casefold() != "ct" and AIR[0] <= typical[0] <= AIR[1] and typical[1] > 0:
        cause = f"The channel {name} looks like CT, but nnU-Net normalises it as CT only under that name."
        report.warnings.append(FileFault(next(iter(ranges)).images[0], cause, "Convert with --channels CT."))
    is_absolute = name.casefold() in ABSOLUTE_CHANNELS
    factor, slack = RANGE_FACTORS[is_absolute], np.median(widths) * (0.5 if is_absolute else 2)
    narrowest, widest = widths.min() / factor, widths.max() * factor
    lowest, highest = lows.min() - slack, lows.max() + slack
    for case, (low, high) in ranges.items():
        if case.part == "unlabeled" and not (narrowest <= high - low <= widest and lowest <= low <= highest):
            cause = (
                f"Its intensities in {name}, {low:.4g} to {high:.4g}, are far from "
                f"the labelled cases' {typical[0]:.4g} to {typical[1]:.4g}."
            )
            file = case.images[min(channel, len(case.images) - 1)]
            report.warnings.append(FileFault(file, cause, "Check that it is the same kind of scan, on the same scale."))
