"""From users' files to their masks. Reading and writing go on in threads, while the network is busy."""

import argparse
import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor
from tqdm import tqdm

from nnunet_ssl.data.case_files import write_probabilities
from nnunet_ssl.errors import InputError
from nnunet_ssl.images import Conversion, Converted, Source, read_labels
from nnunet_ssl.images.conversion import mask_ending
from nnunet_ssl.images.geometry import align
from nnunet_ssl.images.io import write_voxels
from nnunet_ssl.inference.model import Model, Properties, choose_device
from nnunet_ssl.inference.model_folder import ModelFolder


@dataclass
class Pipeline:
    model: Model
    output: Path
    probabilities: bool = False
    source_values: bool = False
    previous_stage: Path | None = None
    readers: int = 2
    writers: int = 2
    progress_bar: bool = True
    faults: list[InputError] = field(default_factory=list, init=False)

    @classmethod
    def from_flags(
        cls, folder: ModelFolder, options: argparse.Namespace, output: Path, probabilities: bool = False
    ) -> Pipeline:
        """`options` are those of `commands.flags.add_prediction_flags`."""
        return cls(
            Model(folder, choose_device(options.device), mirror=not options.disable_tta, tile_step=options.step_size),
            output,
            probabilities,
            options.source_values,
            options.prev_stage_predictions,
            max(1, options.npp),
            max(1, options.nps),
            not options.disable_progress_bar,
        )

    def __post_init__(self) -> None:
        self.conversion = Conversion.of(self.model.dataset_json)
        if (stage := self.model.configuration.previous_stage_name) is None:
            self.previous_stage = None
        elif self.previous_stage is None:
            raise InputError(f"This model refines the masks of {stage}. Give their folder as -prev_stage_predictions.")

    def find(self, images: Path) -> list[Source]:
        """The cases in `images`. Masks of an earlier call, in a folder below it, are none."""
        output = self.output.resolve()
        if images.resolve() == output:
            raise InputError(f"The masks would mix with the images in {images}. Choose another output folder.")
        sources = self.conversion.find(images)
        if images.resolve() in output.parents:
            sources = [source for source in sources if output not in source.files[0].resolve().parents]
        if not sources:
            raise InputError(f"{images} holds no image outside the output folder {self.output}.")
        inputs = {file.resolve() for source in sources for file in source.files}
        if clash := next((mask for mask in map(self.mask_file, sources) if mask.resolve() in inputs), None):
            raise InputError(f"A mask would replace the image {clash}. Choose another output folder.")
        return sources

    def mask_file(self, source: Source, folder: Path | None = None) -> Path:
        return (folder or self.output) / (source.name + mask_ending(source.files[0]))

    def is_done(self, source: Source) -> bool:
        has_probabilities = (self.output / f"{source.name}.npz").exists()
        return self.mask_file(source).exists() and (has_probabilities or not self.probabilities)

    def run(
        self, sources: Sequence[Source], predict: Callable[[Source, Tensor], Tensor]
    ) -> Iterator[tuple[Source, Path]]:
        """Yield each case with its written mask. `predict` gives the logits of a preprocessed image.

        A faulty file stops no other; call `raise_faults` afterwards.
        """
        with (
            TemporaryDirectory(prefix="nnunet-ssl-") as scratch,
            ThreadPoolExecutor(self.readers) as readers,
            ThreadPoolExecutor(self.writers) as writers,
        ):
            reads = (readers.submit(self._read, source, Path(scratch, str(n))) for n, source in enumerate(sources))
            ahead = deque(read for _, read in zip(range(self.readers), reads, strict=False))
            writes: deque[tuple[Source, Future[Path]]] = deque()
            for source in tqdm(sources, "Predicting", disable=None if self.progress_bar else True):
                if read := next(reads, None):
                    ahead.append(read)
                try:
                    converted, image, properties = ahead.popleft().result()
                except InputError as fault:
                    self.faults.append(fault)
                    continue
                for note in converted.notes:
                    tqdm.write(f"{source.files[0]}: {note}", sys.stderr)
                writes.append((source, writers.submit(self._write, converted, predict(source, image), properties)))
                while writes and (len(writes) > self.writers or writes[0][1].done()):
                    written, mask = writes.popleft()
                    yield written, mask.result()
            for written, mask in writes:
                yield written, mask.result()

    def raise_faults(self) -> None:
        if self.faults:
            listed = "".join(f"\n  {fault}" for fault in self.faults)
            raise InputError(f"{len(self.faults)} of the cases got no mask; any others did.{listed}")

    def _read(self, source: Source, scratch: Path) -> tuple[Converted, Tensor, Properties]:
        scratch.mkdir()
        converted = self.conversion.apply(source, scratch, "case")
        earlier = None
        if self.previous_stage is not None:
            mask = read_labels(file := self.mask_file(source, self.previous_stage))
            earlier = scratch / f"earlier{self.conversion.file_ending}"
            aligned, _ = align(file, mask.voxels, mask.geometry, converted.geometry)
            write_voxels(earlier, aligned, converted.geometry, "earlier")
        return converted, *self.model.preprocess(converted.files, earlier)

    def _write(self, converted: Converted, logits: Tensor, properties: Properties) -> Path:
        scratch = converted.files[0].parent
        # By way of a file, because nnU-Net's reader may have reoriented the image and only its writer undoes that.
        mask = scratch / f"mask{self.conversion.file_ending}"
        probabilities = self.model.write(logits, properties, mask, probabilities=self.probabilities)
        if probabilities is not None:
            archive = self.output / f"{converted.source.name}.npz"
            archive.parent.mkdir(parents=True, exist_ok=True)
            write_probabilities(archive, probabilities, properties)
        labels = read_labels(mask).array
        shutil.rmtree(scratch)
        return self.conversion.undo(labels, converted, self.output, source_values=self.source_values)
