"""Independent pieces of work at once on a GPU, where each alone would leave most of it idle."""

import itertools
from collections.abc import Callable, Iterable
from functools import cache

import torch

STREAMS = 6  # each keeps a workspace of cuBLAS


def side_by_side[Item](work: Callable[[Item], None], items: Iterable[Item], device: torch.device) -> None:
    """Do `work` on each item. The caller keeps its inputs alive until this returns."""
    if device.type != "cuda":
        for item in items:
            work(item)
        return
    main, streams = torch.cuda.current_stream(device), _streams(device)
    for stream in streams:
        stream.wait_stream(main)
    for item, stream in zip(items, itertools.cycle(streams)):
        with torch.cuda.stream(stream):
            work(item)
    for stream in streams:
        main.wait_stream(stream)


@cache
def _streams(device: torch.device) -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream(device) for _ in range(STREAMS)]
