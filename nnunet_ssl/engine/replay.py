"""Running a step as one CUDA graph. Small networks are bound by kernel launches, which a graph saves."""

import warnings
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

WARM_UP_STEPS = 3  # compilation and cuDNN's choice of algorithms must be over before the capture


class ReplayedStep[Result]:
    """Calls `step` on device copies of inputs whose shapes never change. A replay overwrites the last result."""

    def __init__(
        self, step: Callable[[Mapping[str, Tensor]], Result], device: torch.device, log: Callable[[str], None]
    ) -> None:
        self.step = step
        self.device = device
        self.log = log
        self.stream = torch.cuda.Stream(device)
        self.inputs: dict[str, Tensor] = {}
        self.calls = 0
        self.captured: tuple[torch.cuda.CUDAGraph, Result] | None = None

    def __call__(self, inputs: Mapping[str, Tensor]) -> Result:
        self.inputs = self.inputs or {key: torch.empty_like(value, device=self.device) for key, value in inputs.items()}
        for key, value in inputs.items():
            self.inputs[key].copy_(value, non_blocking=True)
        self.calls += 1
        if self.calls <= WARM_UP_STEPS:
            return self._on_side_stream()
        if self.calls == WARM_UP_STEPS + 1:
            return self._rehearse_and_capture()
        if self.captured is None:
            return self.step(self.inputs)
        graph, result = self.captured
        graph.replay()
        return result

    def _on_side_stream(self) -> Result:
        self.stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self.stream):
                return self.step(self.inputs)
        finally:
            torch.cuda.current_stream().wait_stream(self.stream)

    def _rehearse_and_capture(self) -> Result:
        # A failed capture can leave CUDA unusable, so first make sure that the step never waits for the device.
        with warnings.catch_warnings(action="ignore"):  # "a prototype feature", which users can do nothing about
            torch.cuda.set_sync_debug_mode("error")
        try:
            rehearsed = self._on_side_stream()
        except RuntimeError as error:
            self.log(f"No CUDA graph is used, because the step cannot be captured: {error}")
            rehearsed = None
        finally:
            torch.cuda.set_sync_debug_mode("default")
        if rehearsed is None:
            return self.step(self.inputs)
        graph = torch.cuda.CUDAGraph()
        try:
            # The loader's threads go on pinning memory meanwhile.
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                self.captured = graph, self.step(self.inputs)
        except RuntimeError as error:
            error.add_note("This happened while capturing a CUDA graph. Set cuda_graph=false with nnUNetSSL_configure.")
            raise
        return rehearsed
