"""The optimisation step, written once for all methods."""

import dataclasses
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from nnunet_ssl.augment.views import Batch
from nnunet_ssl.engine.allocator import keep_freed_memory
from nnunet_ssl.engine.memory import GB, fit_in_memory
from nnunet_ssl.engine.optimizer import GuardedOptimizer
from nnunet_ssl.engine.precision import mixed_dtype
from nnunet_ssl.engine.replay import ReplayedStep
from nnunet_ssl.engine.report import StepReport, report_step
from nnunet_ssl.losses.segmentation import SegmentationLoss
from nnunet_ssl.methods.base import Method, Notes
from nnunet_ssl.networks.faster_layers import use_faster_layers
from nnunet_ssl.networks.segmenter import Execution
from nnunet_ssl.ranks import world_size
from nnunet_ssl.settings.training import TrainingSettings

Patches = Mapping[str, Tensor]

STEPS_IN_FLIGHT = 2
MAX_COMPILED_VARIANTS = 32  # one per batch size, view and kind of loss


class Engine:
    """Trains `method` on the batches that `views` makes of patches. `stock_batch` sizes the default memory budget."""

    def __init__(
        self,
        method: Method,
        views: Callable[[Patches, Tensor], Batch],
        settings: TrainingSettings,
        device: torch.device,
        *,
        stock_batch: int,
        log: Callable[[str], None] = print,
    ) -> None:
        self.method = method.to(device)
        self.views = views
        self.settings = settings
        self.device = device
        self.stock_batch = stock_batch
        self.log = log
        self.execution = Execution(
            mixed_dtype(device) if settings.precision == "mixed" else torch.float32, compiled=bool(settings.compile)
        )
        use_faster_layers(method)
        if settings.compile:
            self._prepare_compilation()
        if world_size() > 1 and device.type == "cuda":
            torch.nn.SyncBatchNorm.convert_sync_batchnorm(method)
        self._use(self.execution)
        self.choose_optimizer(settings)
        self.progress = torch.zeros((), device=device)
        # torch.manual_seed would spend a millisecond of each step on devices that are not in use.
        self._generator = torch.default_generator if device.type == "cpu" else torch.get_device_module(device)
        self._run: Callable[[Patches], StepReport] = self.optimize
        self._shapes: dict[str, torch.Size] = {}
        self._in_flight: deque[Any] = deque()

    def choose_optimizer(self, settings: TrainingSettings) -> None:
        """Before the first step. Both optimisers have the same state."""
        networks = self.method.segmenters if settings.optimizer == "muon" else []
        kernels = [kernel for network in networks for kernel in network.kernels()]
        anew = {weight for network in networks for weight in network.learnt_anew().values()}
        self.optimizer = GuardedOptimizer(
            self.method.parameters(), settings, self.execution.dtype, kernels, scales=anew - set(kernels)
        )

    def step(self, patches: Patches, *, progress: float, rate_share: float, seed: int) -> StepReport:
        """One step on patches in host memory. Its randomness depends on `seed` alone, so a run resumes exactly."""
        self.progress.fill_(progress)
        self.optimizer.set_rates(rate_share)
        try:
            self.prepare(patches)
            self._generator.manual_seed(seed)
            report = self._run(patches)
        except torch.OutOfMemoryError as error:
            error.add_note("Lower memory_gb with nnUNetSSL_configure, or else labeled_batch and unlabeled_batch.")
            raise
        if self.device.type == "cuda":
            # Unchecked, the host would queue steps far ahead of the GPU, and its clock would mean nothing.
            self._in_flight.append(torch.cuda.current_stream().record_event())
            if len(self._in_flight) > STEPS_IN_FLIGHT:
                self._in_flight.popleft().synchronize()
        return report

    def optimize(self, patches: Patches) -> StepReport:
        """The part that a CUDA graph replays: the same operations every time, and no wait for the device."""
        batch, notes = self._batch(patches), Notes()
        restore_buffers = self._remember_buffers()
        self.optimizer.zero_gradients()
        terms: dict[str, Tensor] = {}
        for group in self.method.terms(batch, notes):
            self.optimizer.backward(torch.stack(list(group.values())).sum())
            for name, value in group.items():
                terms[f"loss/{name}"] = terms.get(f"loss/{name}", 0) + value.detach()
        loss = torch.stack(list(terms.values())).sum()
        waiting = self.method.waiting(batch)
        applied = self.optimizer.step(loss, idle={kernel for network in waiting for kernel in network.kernels()})
        restore_buffers(~applied)
        for network in waiting:
            network.take_state_of(self.method.student)
        self.method.after_step()
        return report_step({"loss": loss} | terms, applied, batch, notes, self.method.task.labels)

    def prepare(self, patches: Patches) -> None:
        """Fit steps on patches of these shapes into the memory budget, or refuse them."""
        if (shapes := {key: value.shape for key, value in patches.items()}) == self._shapes:
            return
        self.release()
        restore_buffers = self._remember_buffers()
        with torch.compiler.set_stance("force_eager"):
            plan = fit_in_memory(
                self.method, self._batch(patches), budget_gb=self.settings.memory_gb, stock_batch=self.stock_batch
            )
        restore_buffers(torch.ones((), dtype=torch.bool, device=self.device))
        self._use(dataclasses.replace(self.execution, chunk=plan.chunk, recompute=plan.recompute))
        recomputing = f", recomputing activations in chunks of {plan.chunk or 'a pass'}" if plan.recompute else ""
        self.log(f"A step needs about {plan.estimate / GB:.2f} of {plan.budget / GB:.2f} GB{recomputing}.")
        if self.device.type == "cpu" and plan.estimate < plan.budget / 2:  # leaves room for fragmentation
            keep_freed_memory()
        # Recomputing reads the random state on the host, and such long steps gain nothing from a graph.
        if self.settings.cuda_graph and self.device.type == "cuda" and world_size() == 1 and not plan.recompute:
            self._run = ReplayedStep(self.optimize, self.device, self.log)
        self._shapes = shapes

    def release(self) -> None:
        """Give back the memory of the CUDA graph. The next step plans afresh."""
        self._run, self._shapes = self.optimize, {}

    def state_dict(self) -> dict[str, Any]:
        return {"method": self.method.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.method.load_state_dict(state["method"])
        self.optimizer.load_state_dict(state["optimizer"])

    def _batch(self, patches: Patches) -> Batch:
        on_device = {key: value.to(self.device, non_blocking=True) for key, value in patches.items()}
        return self.views(on_device, self.progress)

    def _use(self, execution: Execution) -> None:
        for segmenter in self.method.segmenters:
            segmenter.execution = execution

    def _prepare_compilation(self) -> None:
        torch._dynamo.config.cache_size_limit = max(torch._dynamo.config.cache_size_limit, MAX_COMPILED_VARIANTS)
        for module in self.method.modules():
            if isinstance(module, SegmentationLoss) and world_size() == 1:  # else it communicates
                module.compile(dynamic=False)
        if self.device.type == "cuda":
            is_2d = len(self.method.task.patch_size) == 2
            layout = torch.channels_last if is_2d else torch.channels_last_3d
            self.method.to(memory_format=layout)
            self.execution = dataclasses.replace(self.execution, memory_format=layout)

    def _remember_buffers(self) -> Callable[[Tensor], None]:
        """Batch statistics change in the forward pass, before it is known whether the step is finite."""
        saved = [(buffer, buffer.clone()) for buffer in self.method.buffers()]

        def restore_if(condition: Tensor) -> None:
            for buffer, before in saved:
                torch.where(condition, before, buffer, out=buffer)

        return restore_if
