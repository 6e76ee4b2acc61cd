"""Refining the probabilities that nnU-Net saved, and writing masks where the images lie."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from nnunetv2.imageio.reader_writer_registry import (
    determine_reader_writer_from_dataset_json,
    recursive_find_reader_writer_by_name,
)
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO, SimpleITKIOWithReorient
from nnunetv2.utilities.label_handling.label_handling import LabelManager

from nnunet_ssl.crf.dense import refine_in_place
from nnunet_ssl.crf.probability_files import find_probabilities, read_probabilities
from nnunet_ssl.crf.settings import CRFSettings
from nnunet_ssl.data.case_files import was_reoriented, write_probabilities
from nnunet_ssl.errors import InputError
from nnunet_ssl.files import read_json
from nnunet_ssl.images import Conversion, Source, read_labels

DESCRIPTIONS = ("dataset.json", "plans.json")


class SavedProbabilities:
    """A folder of probabilities, from prediction, ensembling, or a fold's validation."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = find_probabilities(folder)
        if not self.files:
            raise InputError(
                f"{folder} holds no probabilities. Predict with --save_probabilities, or train with --npz."
            )
        # A validation folder lies two levels below its model's descriptions.
        homes = [folder, *folder.resolve().parents[1:2]]
        self.home = next((home for home in homes if (home / "dataset.json").exists()), None)
        if self.home is None:
            raise InputError(f"{folder} has no dataset.json. Copy it there from the model's folder, with plans.json.")
        self.dataset_json = read_json(self.home / "dataset.json")
        self.conversion = Conversion.of(self.dataset_json)
        self.labels = LabelManager(self.dataset_json["labels"], self.dataset_json.get("regions_class_order"))

    def sources(self, images: Path) -> list[Source]:
        """The image of each case. Other images are passed over."""
        found = {source.name: source for source in self.conversion.find(images)}
        if missing := [name for name in self.files if name not in found]:
            raise InputError(f"{images} has no image for {len(missing)} case(s), such as {self.files[missing[0]]}.")
        return [found[name] for name in self.files]

    def copy_descriptions(self, output: Path) -> None:
        """nnU-Net's ensembling and postprocessing look for these."""
        for name in DESCRIPTIONS:
            if self.home and (self.home / name).exists():
                shutil.copyfile(self.home / name, output / name)

    def refine(
        self, source: Source, output: Path, settings: CRFSettings, device: torch.device, *, save_probabilities: bool
    ) -> tuple[int, int]:
        """Write the case's refined mask. Returns how many voxels changed, and how many were foreground before."""
        with TemporaryDirectory(prefix="nnunet-ssl-") as scratch:
            converted = self.conversion.apply(source, Path(scratch), "case")
            reader = self._reader(source, converted.files[0])
            image, properties = reader.read_images(list(map(str, converted.files)))
            probabilities = self._load(source, image.shape[1:])
            before = self._segmentation(probabilities)
            on_device = torch.from_numpy(probabilities).to(device)
            image = torch.from_numpy(image).to(device)
            refine_in_place(on_device, image, properties["spacing"], settings, regions=self.labels.has_regions)
            probabilities = on_device.cpu().numpy()
            after = self._segmentation(probabilities)

            # By way of a file, because the reader may have reoriented the image and only its writer undoes that.
            mask = Path(scratch, f"mask{self.conversion.file_ending}")
            reader.write_seg(after, str(mask), properties)
            self.conversion.undo(read_labels(mask).array, converted, output)
        if save_probabilities:
            write_probabilities(output / f"{source.name}.npz", probabilities, properties)
        return int(np.count_nonzero(before != after)), int(np.count_nonzero(before))

    def _reader(self, source: Source, example: Path) -> Any:
        """The reader that the probabilities were made with, as it fixes their axes."""
        if self.home and (plans := self.home / "plans.json").exists():
            return recursive_find_reader_writer_by_name(read_json(plans)["image_reader_writer"])()
        reader = determine_reader_writer_from_dataset_json(self.dataset_json, str(example), verbose=False)
        if issubclass(reader, SimpleITKIO) and "overwrite_image_reader_writer" not in self.dataset_json:
            # nnU-Net 2.9 changed the default, and either version may have planned the model.
            reoriented = was_reoriented(self.files[source.name].with_suffix(""))
            reader = SimpleITKIOWithReorient if reoriented else SimpleITKIO
        return reader()

    def _load(self, source: Source, shape: tuple[int, ...]) -> np.ndarray:
        file = self.files[source.name]
        probabilities = read_probabilities(file)
        if probabilities.shape != (expected := (self.labels.num_segmentation_heads, *shape)):
            raise InputError(
                f"{file} has the shape {probabilities.shape}; dataset.json and {source.files[0]} ask for {expected}."
            )
        if probabilities.dtype.kind != "f" or not 0 <= probabilities.min() <= probabilities.max() <= 1.001:
            raise InputError(f"{file} holds values that are no probabilities: not floats from 0 to 1.")
        return probabilities

    def _segmentation(self, probabilities: np.ndarray) -> np.ndarray:
        """Slice by slice, since an argmax over the whole volume would copy it."""
        mask = np.empty(probabilities.shape[1:], np.min_scalar_type(max(self.labels.all_labels)))
        for index in range(len(mask)):
            mask[index] = self.labels.convert_probabilities_to_segmentation(probabilities[:, index])
        return mask
