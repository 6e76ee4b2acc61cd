"""Instance normalisation with the same weights and results as PyTorch's, by the fastest route for the device."""

import torch
from torch import Tensor, nn


def instance_norm(features: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    space = tuple(range(2, features.ndim))
    per_channel = (-1, *[1] * len(space))
    variance, mean = torch.var_mean(features.float(), space, correction=0, keepdim=True)
    scale = weight.view(per_channel) * torch.rsqrt(variance + eps)
    return ((features - mean) * scale + bias.view(per_channel)).to(features.dtype)


class _Faster(nn.modules.instancenorm._InstanceNorm):
    def forward(self, features: Tensor) -> Tensor:
        if not self.affine or self.track_running_stats:
            return super().forward(features)
        if torch.compiler.is_compiling():
            # PyTorch's own copies a channels-last tensor to contiguous. The formula fuses, and keeps the layout.
            return instance_norm(features, self.weight, self.bias, self.eps)
        if features.is_cpu:
            return nn.functional.group_norm(features, self.num_features, self.weight, self.bias, self.eps)
        return super().forward(features)


class InstanceNorm2d(_Faster, nn.InstanceNorm2d):
    pass


class InstanceNorm3d(_Faster, nn.InstanceNorm3d):
    pass
