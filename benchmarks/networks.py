"""Time one prediction of each paper's network beside nnU-Net's own network for the same input.

python benchmarks/networks.py [-device cuda]
"""

import argparse
import statistics
import time
from collections.abc import Iterator

import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from measure import header, row, time_calls
from torch import nn

from nnunet_ssl.networks.pvt import PVTNetwork
from nnunet_ssl.networks.unets import RAHPUNet, SCSEUNet


def halving(dimensions: int, stages: int) -> list[list[int]]:
    return [[1] * dimensions] + [[2] * dimensions] * (stages - 1)


def stock(channels: int, classes: int, dimensions: int, stages: int) -> nn.Module:
    flat = dimensions == 2
    return PlainConvUNet(
        input_channels=channels,
        n_stages=stages,
        features_per_stage=[min(32 * 2**stage, 512 if flat else 320) for stage in range(stages)],
        conv_op=nn.Conv2d if flat else nn.Conv3d,
        kernel_sizes=3,
        strides=halving(dimensions, stages),
        n_conv_per_stage=2,
        num_classes=classes,
        n_conv_per_stage_decoder=2,
        conv_bias=True,
        norm_op=nn.InstanceNorm2d if flat else nn.InstanceNorm3d,
        norm_op_kwargs={"affine": True},
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
    )


def cases() -> Iterator[tuple[str, nn.Module, tuple[int, ...]]]:
    yield "RAHP's U-Net", RAHPUNet(1, 4, halving(2, 5)), (1, 256, 256)
    yield "nnU-Net, 7 stages", stock(1, 4, 2, 7), (1, 256, 256)
    yield "PVTv2-B2 + CFM", PVTNetwork(3, 2), (3, 352, 352)
    yield "PVTv2-B0 + CFM", PVTNetwork(3, 2, encoder="pvt_v2_b0"), (3, 352, 352)
    yield "nnU-Net, 6 stages", stock(3, 2, 2, 6), (3, 352, 352)
    yield "scSE U-Net", SCSEUNet(1, 2, halving(3, 5)), (1, 64, 128, 128)
    yield "nnU-Net, 5 stages", stock(1, 2, 3, 5), (1, 64, 128, 128)


@torch.inference_mode()
def milliseconds(network: nn.Module, shape: tuple[int, ...], device: torch.device) -> float:
    """The median after a warm-up: CPU time in float32, or a GPU's wall-clock time in float16, as nnU-Net predicts."""
    on_gpu = device.type == "cuda"
    clock, repeats = (time.perf_counter, 100) if on_gpu else (time.process_time, 5 if len(shape) == 3 else 1)
    network, image = network.to(device).eval(), torch.randn(1, *shape, device=device)

    def predict() -> torch.Tensor:
        with torch.autocast(device.type, enabled=on_gpu):
            return network(image)

    seconds, _ = time_calls(predict, 1 + repeats, clock)
    return 1000 * statistics.median(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-device", default="cpu", type=torch.device)
    device = parser.parse_args().device
    torch.set_num_threads(1)
    header("Network", "Input", "Parameters", "Time per image")
    for name, network, shape in cases():
        parameters = sum(parameter.numel() for parameter in network.parameters())
        size = "x".join(map(str, shape))
        row(name, size, f"{parameters:,}", f"{milliseconds(network, shape, device):,.0f} ms")


if __name__ == "__main__":
    main()
