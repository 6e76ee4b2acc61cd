"""Work on many cases at once.

Threads, not processes: the decoders and resamplers release the interpreter lock, while a process costs seconds
of imports, needs shared memory and can outlive a killed parent.
"""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from tqdm import tqdm


def available_cores() -> int:
    """The cores that this process may use, which on a cluster are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Collection[Item], description: str, workers: int | None = None
) -> Iterator[Result]:
    """Yield the results in order, with a progress bar on a terminal. Only a few results are held at a time."""
    workers = workers or min(available_cores(), int(os.environ.get("nnUNet_def_n_proc", 8)))
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool, tqdm(total=len(items), desc=description, disable=None) as bar:
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                pending[-1].add_done_callback(lambda _: bar.update())
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
