"""3D convolutions with PyTorch's weights and results, kept off its two slow routes for float32 on an x86 CPU."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.grad import conv3d_input, conv3d_weight

AVX2_LANES = 8  # oneDNN's direct kernel is slow with fewer input channels


class Conv3d(nn.Conv3d):
    def forward(self, features: Tensor) -> Tensor:
        if torch.compiler.is_compiling() or not self._suits_onednn(features):
            return super().forward(features)
        return _Direct.apply(features, self.weight, self.bias, self.stride, self.padding, self.dilation)

    def _suits_onednn(self, features: Tensor) -> bool:
        return (
            features.is_cpu
            and features.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and _onednn_instructions() in ("AVX2", "AVX512")
            and (self.groups, self.padding_mode, features.ndim) == (1, "zeros", 5)
            and not isinstance(self.padding, str)
        )


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
        context.save_for_backward(features, weight)
        context.geometry = stride, padding, dilation = geometry
        # PyTorch judges a single volume's size without its last axis, and so keeps even large ones from oneDNN.
        return torch.mkldnn_convolution(features, weight, bias, padding, stride, dilation, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight = context.saved_tensors
        stride, padding, dilation = context.geometry
        of_features = of_weight = of_bias = None
        if context.needs_input_grad[0]:
            of_features = conv3d_input(features.shape, weight, gradient, stride, padding, dilation)
        if context.needs_input_grad[1]:
            if padding[0] and features.shape[1] >= AVX2_LANES and _onednn_instructions() == "AVX2":
                # That kernel cannot pad the first axis, and its stand-in unfolds the whole volume.
                features = nn.functional.pad(features, (0, 0, 0, 0, padding[0], padding[0]))
                padding = 0, *padding[1:]
            of_weight = conv3d_weight(features, weight.shape, gradient, stride, padding, dilation)
        if context.needs_input_grad[2]:
            of_bias = gradient.sum((0, 2, 3, 4))
        return of_features, of_weight, of_bias, None, None, None


@cache
def _onednn_instructions() -> str | None:
    return torch.backends.cpu.get_cpu_capability() if torch.backends.mkldnn.is_available() else None
