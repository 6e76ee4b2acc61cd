"""The network of UDS-MT: a PVTv2 encoder, and Cross Feature Modules (Wei, Wang and Huang, 2020) as its decoder."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import timm
import torch
from torch import Tensor, nn

from nnunet_ssl.errors import InputError
from nnunet_ssl.networks.encoder_decoder import Decoder, EncoderDecoder, enlarged
from nnunet_ssl.networks.scse import Attention, attention_block

DEFAULT_ENCODER = "pvt_v2_b2"
STRIDES = [[1, 1], [4, 4], [2, 2], [2, 2], [2, 2]]
REDUCTIONS = [4, 8, 16, 32]


class PVTNetwork(EncoderDecoder):
    """2D only. `encoder` is any timm model with feature maps at strides 4 to 32.

    `weights` is what `load_pretrained` loads: "pretrained" (from timm's hub), "none", or a file. Building the
    network loads nothing, so prediction never downloads.
    """

    encoder: TimmEncoder

    def __init__(
        self,
        input_channels: int,
        num_classes: int,
        strides: Sequence[Sequence[int]] = STRIDES,
        encoder: str = DEFAULT_ENCODER,
        encoder_kwargs: dict[str, Any] | None = None,
        weights: str = "none",
        base_width: int = 64,
        attention: Attention = "none",
        deep_supervision: bool = False,
    ) -> None:
        if [list(stride) for stride in strides] != STRIDES:
            raise InputError(f"The PVT network is 2D, and its strides are {STRIDES}, not {strides}.")
        pyramid = TimmEncoder(encoder, input_channels, encoder_kwargs or {})
        first, second, third, fourth = pyramid.channels
        stages = [
            CrossFeatureModule(fourth, third, base_width, attention),
            CrossFeatureModule(base_width, second, base_width, attention),
            _JoinFirstStage(first, base_width, attention),
        ]
        head = nn.Sequential(nn.Conv2d(base_width, num_classes, 1), nn.Upsample(scale_factor=4, mode="bilinear"))
        super().__init__(pyramid, Decoder(stages, head, deep_supervision))
        self.weights = weights

    def load_pretrained(self) -> None:
        if self.weights != "none":
            self.encoder.load_weights(None if self.weights == "pretrained" else self.weights)


class TimmEncoder(nn.Module):
    pyramid: Any

    def __init__(self, name: str, input_channels: int, arguments: dict[str, Any]) -> None:
        super().__init__()
        self.name = name
        arguments = dict(features_only=True, out_indices=(-4, -3, -2, -1), in_chans=input_channels, **arguments)
        self.create: Callable[..., nn.Module] = partial(timm.create_model, name, **arguments)
        try:
            self.pyramid = self.create()
        except (RuntimeError, AssertionError, IndexError) as error:
            raise InputError(f"timm cannot build {name!r} as a feature pyramid: {error}") from None
        if (reductions := self.pyramid.feature_info.reduction()) != REDUCTIONS:
            raise InputError(f"The encoder {name} has features at the strides {reductions}, not {REDUCTIONS}.")
        self.channels: list[int] = self.pyramid.feature_info.channels()
        self.channels_last = getattr(self.pyramid, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> list[Tensor]:
        return [skip.movedim(-1, 1) if self.channels_last else skip for skip in self.pyramid(images)]

    def load_weights(self, file: str | None) -> None:
        """timm adapts the first layer to the number of channels."""
        try:
            trained = self.create(pretrained=True, pretrained_cfg_overlay={"file": file} if file else None)
        except Exception as error:  # the hub's client, torch and safetensors each have their own
            raise InputError(
                f"The weights of {self.name} could not be loaded from {file or 'the Hugging Face hub'} ({error}). "
                "Plan again with -encoder_weights FILE, or with -encoder_weights none."
            ) from None
        self.pyramid.load_state_dict(trained.state_dict())


class CrossFeatureModule(nn.Module):
    """What a coarse and a fine map agree on, their product, is added back to each; the two are then summed."""

    def __init__(self, coarse_channels: int, fine_channels: int, width: int, attention: Attention) -> None:
        super().__init__()
        self.reduce_coarse, self.reduce_fine = _unit(coarse_channels, width, 1), _unit(fine_channels, width, 1)
        self.coarse_before, self.fine_before = _unit(width, width), _unit(width, width)
        self.coarse_after, self.fine_after = _unit(width, width), _unit(width, width)
        self.attention = attention_block(attention, width, 2)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        fine = self.fine_before(self.reduce_fine(fine))
        coarse = self.coarse_before(enlarged(self.reduce_coarse(coarse), fine))
        shared = coarse * fine
        return self.attention(self.coarse_after(coarse + shared) + self.fine_after(fine + shared))


class _JoinFirstStage(nn.Module):
    """Stacked rather than multiplied, so that faint detail is not filtered out."""

    def __init__(self, fine_channels: int, width: int, attention: Attention) -> None:
        super().__init__()
        self.reduce_fine = _unit(fine_channels, width, 1)
        self.layers = nn.Sequential(_unit(2 * width, width), attention_block(attention, width, 2))

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        fine = self.reduce_fine(fine)
        return self.layers(torch.cat([fine, enlarged(coarse, fine)], dim=1))


def _unit(before: int, after: int, kernel: int = 3) -> nn.Module:
    """Group norm, as the paper's batch of 2 + 2 is too small for batch statistics."""
    convolution = nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False)
    groups = math.gcd(after, 16) // 2 or 1  # up to 8, and none of one channel, as the deepest map may be one pixel
    return nn.Sequential(convolution, nn.GroupNorm(groups, after), nn.ReLU(inplace=True))
