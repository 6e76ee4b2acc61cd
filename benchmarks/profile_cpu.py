"""Where one CPU thread spends the control's step and a prediction, and how near its peak the convolutions run.

python benchmarks/profile_cpu.py -d 3 -c 2d
"""

import argparse
import contextlib
import io
import math
import os
import tempfile
import timeit
from collections import Counter
from pathlib import Path

import torch
from measure import header, row
from nnunetv2.run.run_training import get_trainer_from_args
from step import CONTROL, borrow_dataset
from torch.utils.flop_counter import FlopCounterMode

KINDS = {"Convolutions": "conv", "Norms": "_norm", "Activations": "relu", "Matrix products (Muon)": "mm"}


def peak_flops(side=2048):
    matrix = torch.randn(side, side)
    return 2 * side**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=3))


def convolution_flops(features_shape, weight_shape, *_, out_shape):
    return 2 * math.prod(out_shape) * math.prod(weight_shape[1:])


def profile(name, work):
    uncounted = {torch.ops.aten.mkldnn_convolution: convolution_flops}
    with FlopCounterMode(display=False, custom_mapping=uncounted) as counter:  # also the warm-up
        work()
    flops = sum(count for kind, count in counter.get_flop_counts()["Global"].items() if "conv" in str(kind))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        work()
    seconds = Counter()
    for event in profiler.key_averages():
        kind = next((kind for kind, part in KINDS.items() if part in event.key.lower()), "Other")
        seconds[kind] += event.self_cpu_time_total / 1e6
    shares = [f"{seconds[kind] / seconds.total():.0%}" for kind in (*KINDS, "Other")]
    return name, f"{1000 * seconds.total():,.0f}", *shares, f"{flops / seconds['Convolutions'] / 1e9:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-d", required=True)
    parser.add_argument("-c", required=True)
    parser.add_argument("-p", default="nnUNetPlans")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        os.environ.update(borrow_dataset(options.d, Path(scratch)))
        trainer = get_trainer_from_args(options.d, options.c, "all", CONTROL, options.p, device=torch.device("cpu"))
        trainer.on_train_start()
        batch = next(trainer.dataloader_train)
        trainer.train_step(batch)
        case = next(iter(trainer.data.training.values()))()
        image = case.crop(case.whole, trainer.label_manager.foreground_labels)[0]
        rows = [profile("Step", lambda: trainer.train_step(batch))]
        rows += [profile("Prediction of a case", lambda: trainer.predict(image, mirrored=False))]
    header("", "ms", *KINDS, "Other", "Convolutions' GFLOP/s")
    for cells in rows:
        row(*cells)
    print(f"\nA large matrix product reaches {peak_flops() / 1e9:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
