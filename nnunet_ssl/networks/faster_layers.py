"""Our stand-ins for PyTorch's layers."""

from torch import nn

from nnunet_ssl.networks.convolution import Conv3d
from nnunet_ssl.networks.instance_norm import InstanceNorm2d, InstanceNorm3d

FASTER: dict[type, type] = {nn.InstanceNorm2d: InstanceNorm2d, nn.InstanceNorm3d: InstanceNorm3d, nn.Conv3d: Conv3d}


def use_faster_layers(network: nn.Module) -> None:
    """Swap the layers in place. Parameters and their names stay."""
    for layer in network.modules():
        if type(layer) in FASTER:
            layer.__class__ = FASTER[type(layer)]
