"""Running jobs on this machine, one at a time on each GPU."""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue

lazy import torch

from nnunet_ssl.benchmark.job import Job
from nnunet_ssl.benchmark.study import Run
from nnunet_ssl.parallel import available_cores

MAX_LOADERS = 12  # nnU-Net's default


def visible_gpus() -> list[str]:
    count = torch.cuda.device_count()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else [str(index) for index in range(count)]


def core_share(runs: int) -> dict[str, str]:
    """The environment that keeps a run to its share of the cores, unless the user has set these variables."""
    cores = max(1, available_cores() // runs)
    share = {
        "OMP_NUM_THREADS": cores,
        "nnUNet_n_proc_DA": min(cores - 1, MAX_LOADERS),
        "nnUNet_def_n_proc": min(cores, 8),
    }
    return {name: os.environ.get(name, str(value)) for name, value in share.items()}


def slots(gpus: Sequence[str], parallel: int | None) -> list[dict[str, str]]:
    """The environment for each of the runs that go on at once: its GPU and its share of the cores."""
    count = parallel or len(gpus) or 1
    common = core_share(count) if count > 1 else {}
    return [common | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {}) for slot in range(count)]


def run_locally(jobs: Sequence[Job], environments: Sequence[dict[str, str]], on_end: Callable[[Run], None]) -> None:
    """On Ctrl-C or SIGTERM, the running jobs save and KeyboardInterrupt is raised."""
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for environment in environments:
        free.put(environment)

    def execute(job: Job) -> Run:
        environment = free.get()
        try:
            job.execute(environment)
        finally:
            free.put(environment)
        return job.run

    # The jobs have sessions of their own, so nothing else would end them. Under nohup, SIGHUP stays ignored.
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    caught = [ending for ending in endings if is_main and signal.getsignal(ending) == signal.SIG_DFL]
    with ThreadPoolExecutor(len(environments)) as pool:
        try:
            for ending in caught:
                signal.signal(ending, signal.default_int_handler)
            for future in as_completed([pool.submit(execute, job) for job in jobs]):
                on_end(future.result())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for job in jobs:
                job.stop()
            for ending in caught:
                signal.signal(ending, signal.SIG_DFL)
