"""A network as a method uses it: its logits, its features, and dropout between encoder and decoder."""

import copy
import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


@dataclass(frozen=True)
class Execution:
    """How passes run. The engine chooses this; results do not depend on it beyond rounding."""

    dtype: torch.dtype = torch.float32
    memory_format: torch.memory_format = torch.contiguous_format
    compiled: bool = False
    chunk: int | None = None  # split a pass into passes of this many samples
    recompute: bool = False  # keep no activations of those, and redo each when its gradient is needed

    def autocast(self, device: torch.device) -> AbstractContextManager[Any]:
        if self.dtype == torch.float32:
            return nullcontext()
        # Cached casts cannot be part of a CUDA graph.
        return torch.autocast(device.type, self.dtype, cache_enabled=False)


class Segmenter(nn.Module):
    """Wraps a network that has `.encoder` and `.decoder`, as nnU-Net's do."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network: Any = network
        self.execution = Execution()

    def forward(self, images: Tensor, *, channel_dropout: float = 0) -> list[Tensor]:
        """Logits at each level of deep supervision, finest first. Dropout hits every output of the encoder."""
        return self._run(images, channel_dropout, None)

    def forward_together(self, *views: Tensor) -> list[list[Tensor]]:
        """`forward` for each view, in one pass."""
        levels = [logits.split([len(view) for view in views]) for logits in self(torch.cat(views))]
        return [list(of_view) for of_view in zip(*levels, strict=True)]

    @torch.no_grad()
    def predict(self, images: Tensor, *, channel_dropout: float = 0) -> Tensor:
        """Full-size logits, without gradient."""
        return self(images, channel_dropout=channel_dropout)[0]

    def features(self, images: Tensor, stages: int) -> Tensor:
        """The decoder's feature map after its first `stages`; the later ones do not run."""
        return self._run(images, 0, stages)[0]

    def learnt_anew(self) -> dict[str, Tensor]:
        """The trained weights by name, without an encoder that may be pretrained."""
        part = self.network.decoder if hasattr(self.network, "load_pretrained") else self.network
        return {name: weight for name, weight in part.named_parameters() if weight.requires_grad}

    def kernels(self) -> list[Tensor]:
        """Of those, the spatial convolutions' weights, without the output layers."""
        weights = self.learnt_anew().items()
        return [weight for name, weight in weights if weight.shape[2:].numel() > 1 and "seg_layers" not in name]

    def state(self) -> list[Tensor]:
        """The network's weights and running statistics."""
        tensors = [*self.network.parameters(), *self.network.buffers()]
        return [tensor for tensor in tensors if tensor.is_floating_point()]

    @torch.no_grad()
    def take_state_of(self, other: Segmenter) -> None:
        torch._foreach_copy_(self.state(), other.state())

    @torch.no_grad()
    def stage_nearest(self, stride: int, input_shape: tuple[int, ...]) -> tuple[int, int]:
        """For inputs of (channel, *space): the `stages` whose finest axis is nearest `stride`, and its channels."""
        shapes_only = copy.deepcopy(self.network).to("meta").eval()
        skips = shapes_only.encoder(torch.zeros(1, *input_shape, device="meta"))
        candidates = []
        for stages in range(1, len(shapes_only.decoder.stages) + 1):
            _, channels, *size = _decoder_features(shapes_only.decoder, skips, stages).shape
            own_stride = max(full / part for full, part in zip(input_shape[1:], size, strict=True))
            candidates.append((abs(math.log(own_stride / stride)), stages, channels))
            if own_stride <= stride:
                break
        return min(candidates)[1:]

    def _run(self, images: Tensor, channel_dropout: float, stages: int | None) -> list[Tensor]:
        execution = self.execution
        one_pass = _compiled_pass() if execution.compiled else _pass

        def run(part: Tensor) -> list[Tensor]:
            with execution.autocast(part.device):
                part = part.contiguous(memory_format=execution.memory_format)
                return one_pass(self.network, part, channel_dropout, stages)

        if execution.chunk is None and not execution.recompute:
            return run(images)
        parts = [
            checkpoint(run, part, use_reentrant=False) if execution.recompute and torch.is_grad_enabled() else run(part)
            for part in images.split(execution.chunk or len(images))
        ]
        return [torch.cat(level) for level in zip(*parts, strict=True)]


def _pass(network: Any, images: Tensor, channel_dropout: float, stages: int | None) -> list[Tensor]:
    skips = network.encoder(images)
    if channel_dropout:
        skips = [_drop_channels(skip, channel_dropout) for skip in skips]
    outputs = network.decoder(skips) if stages is None else _decoder_features(network.decoder, skips, stages)
    return [outputs] if isinstance(outputs, Tensor) else list(outputs)


@cache
def _compiled_pass() -> Any:
    return torch.compile(_pass, dynamic=False)


def _drop_channels(features: Tensor, probability: float) -> Tensor:
    ones = features.new_ones(*features.shape[:2], *[1] * (features.ndim - 2))
    return features * nn.functional.dropout(ones, probability)


def _decoder_features(decoder: Any, skips: list[Tensor], stages: int) -> Tensor:
    if hasattr(decoder, "features"):
        return decoder.features(skips, stages)
    features = skips[-1]
    for index in range(stages):
        features = decoder.stages[index](torch.cat([decoder.transpconvs[index](features), skips[-index - 2]], dim=1))
    return features
