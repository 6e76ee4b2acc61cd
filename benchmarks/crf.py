"""Time the dense CRF beside pydensecrf2, on the same volumes and kernels.

    pip install pydensecrf2
    python benchmarks/crf.py [-device cuda]     speed, and how far the labels agree
    python benchmarks/crf.py --memory CLASSES   peak memory for a 512x512x300 volume

The volumes are synthetic: organs in noise, and logits that fall off with the distance to a wrongly placed boundary.
"""

import argparse
import math
import resource
import time
from collections.abc import Callable

import numpy as np
import torch
from measure import header, ratio, row, time_calls
from torch import Tensor
from torch.nn.functional import interpolate

from nnunet_ssl.crf.dense import label_boundary, make_kernels, refine, refine_in_place
from nnunet_ssl.crf.settings import CRFSettings

SETTINGS = CRFSettings(strength=1)
SPACING = (1.5, 1.0, 1.0)
CASES = [  # shape, classes, channels, logits per mm from the boundary, largest logit
    ((32, 64, 64), 2, 1, 2.5, 12),
    ((64, 128, 128), 2, 1, 2.5, 12),
    ((64, 128, 128), 4, 4, 2.5, 12),
    ((128, 256, 256), 2, 1, 2.5, 12),
    ((64, 128, 128), 2, 1, 0.5, 4),  # a network that is sure of nothing
]


def phantom(shape: tuple[int, ...], classes: int, channels: int, slope: float, cap: float) -> tuple[Tensor, Tensor]:
    """Probabilities and image. The organs together fill about a tenth of the volume, as the liver does in a CT."""
    torch.manual_seed(0)
    axes = [torch.arange(size) * step for size, step in zip(shape, SPACING, strict=True)]
    extent = torch.tensor([float(axis[-1]) for axis in axes])
    radius = (0.1 * extent.prod() / (classes - 1) / (4 / 3 * math.pi)) ** (1 / 3)
    error = interpolate(torch.randn(1, 1, *[size // 6 for size in shape]), shape, mode="trilinear")[0, 0]
    image, logits = torch.randn(channels, *shape), torch.zeros(classes, *shape)
    for organ in range(1, classes):
        center = radius + torch.rand(3) * (extent - 2 * radius)
        z, y, x = [(axis - middle) ** 2 for axis, middle in zip(axes, center, strict=True)]
        contrast = 3 + 3 * torch.rand(channels, 1, 1)
        for index in range(shape[0]):  # slice by slice, so that making the input is not the peak of memory
            depth = radius - (z[index] + y[:, None] + x).sqrt()
            image[:, index] += contrast * (depth > 0)
            logits[organ, index] = (slope * (depth + error[index])).clamp(-cap, cap)
    for index in range(shape[0]):
        logits[:, index] = logits[:, index].softmax(0)
    return logits, image


def with_pydensecrf(probabilities: Tensor, image: Tensor) -> Callable[[], Tensor]:
    """Its inputs are prepared here, outside the timing."""
    from pydensecrf import densecrf

    classes, *shape = probabilities.shape
    unary = (-probabilities.log() / SETTINGS.temperature).flatten(1).numpy()
    terms = []
    for kernel in make_kernels(image, label_boundary(probabilities.argmax(0)), SPACING, SETTINGS):
        features = [index / width for index, width in zip(np.indices(shape), kernel.widths, strict=True)]
        features += [image[channel].numpy() / spread for channel, spread in enumerate(kernel.spreads)]
        terms.append((np.stack(features).reshape(len(features), -1).astype(np.float32), kernel.weight))

    def run() -> Tensor:
        crf = densecrf.DenseCRF(math.prod(shape), classes)
        crf.setUnaryEnergy(unary)
        for features, weight in terms:
            crf.addPairwiseEnergy(features, weight, normalization=densecrf.NORMALIZE_AFTER)
        return torch.from_numpy(np.array(crf.inference(SETTINGS.iterations))).view(classes, *shape)

    return run


def best_time(run: Callable[[], Tensor], device: torch.device, repeats: int) -> tuple[float, Tensor]:
    """CPU time on a CPU, wall-clock time on a GPU."""
    seconds, result = time_calls(run, repeats, time.process_time if device.type == "cpu" else time.perf_counter)
    return min(seconds), result.cpu()


def compare(case: tuple, device: torch.device) -> None:
    probabilities, image = phantom(*case)
    inputs = probabilities.to(device), image.to(device)
    ours, refined = best_time(lambda: refine(*inputs, SPACING, SETTINGS), device, 3)
    repeats = 1 if image[0].numel() > 2e6 else 2
    theirs, reference = best_time(with_pydensecrf(probabilities, image), torch.device("cpu"), repeats)
    iterated = (refined != probabilities).any(0).float().mean()
    changed = (reference.argmax(0) != probabilities.argmax(0)).sum()
    differ = (reference.argmax(0) != refined.argmax(0)).sum()
    times = f"{ours:.3f} s", f"{theirs:.2f} s", ratio(theirs, ours)
    row("x".join(map(str, case[0][::-1])), case[1], case[2], f"{iterated:.0%}", *times, f"{differ:,} of {changed:,}")


def peak_memory(classes: int, device: torch.device) -> None:
    probabilities, image = (tensor.to(device) for tensor in phantom((300, 512, 512), classes, 1, 2.5, 12))

    def run() -> Tensor:
        refine_in_place(probabilities, image, SPACING, SETTINGS)
        return image

    seconds, _ = best_time(run, device, 1)
    on_gpu = device.type == "cuda"
    peak = torch.cuda.max_memory_allocated() if on_gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    inputs = probabilities.nbytes + image.nbytes
    print(f"{classes} classes: {seconds:.1f} s, peak {peak / 1e9:.1f} GB, of which inputs {inputs / 1e9:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-device", default="cpu", type=torch.device)
    parser.add_argument("--memory", type=int, metavar="CLASSES")
    options = parser.parse_args()
    torch.set_num_threads(1)  # as pydensecrf2
    if options.memory:
        return peak_memory(options.memory, options.device)
    header(
        "Volume", "Classes", "Channels", "Iterated", "Ours", "pydensecrf2", "Ratio", "Labels that differ, of changed"
    )
    for case in CASES:
        compare(case, options.device)


if __name__ == "__main__":
    main()
