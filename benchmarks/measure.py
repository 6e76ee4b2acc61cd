"""What the benchmarks share: the cost of a command or a call, and tables."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from typing import NamedTuple

import psutil

SECONDS_BETWEEN_SAMPLES = 0.5


class Cost(NamedTuple):
    seconds: float
    peak_gb: float

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.peak_gb:.2f} GB"


def nnunet_folders(root):
    return {f"nnUNet_{name}": str(root / name) for name in ("raw", "preprocessed", "results")}


def run(*words, environment=None):
    """Wall-clock time of a command, and the peak memory of all its processes together."""
    words, samples, ended = list(map(str, words)), [0], threading.Event()

    def sample(process):
        while not ended.wait(SECONDS_BETWEEN_SAMPLES):
            with contextlib.suppress(psutil.NoSuchProcess):
                if workers := process.children(recursive=True):
                    samples.append(sum(member.memory_full_info().pss for member in [process, *workers]))

    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = psutil.Popen(words, env=os.environ | (environment or {}), stdout=output, stderr=subprocess.STDOUT)
        threading.Thread(target=sample, args=[process], daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        ended.set()
        if status:
            output.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{output.read()[-3000:]}")
    return Cost(seconds, max(*samples, 1024 * usage.ru_maxrss) / 2**30)


def time_calls(call, count, clock):
    """The seconds of each of `count` calls, and the tensor that the last one returned."""
    seconds = []
    for _ in range(count):
        start = clock()
        result = call()
        result[(0,) * result.ndim].item()  # waits for the GPU
        seconds.append(clock() - start)
    return seconds, result


def header(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ratio(peer_seconds, own_seconds):
    return f"{peer_seconds / own_seconds:.1f}x"
