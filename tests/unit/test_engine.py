import copy
import dataclasses

import numpy as np
import pytest
import tiny
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from nnunet_ssl.engine import memory
from nnunet_ssl.engine.monitor import EpochMonitor, warnings
from nnunet_ssl.engine.report import StepReport
from nnunet_ssl.errors import InputError
from nnunet_ssl.networks.instance_norm import instance_norm
from nnunet_ssl.settings.training import TrainingSettings


@pytest.mark.parametrize("name", ["rahp", "udsmt"])
def test_a_non_finite_step_reaches_no_weight_statistic_or_momentum(name):
    engine = tiny.engine(tiny.method(name, network_options={"batch_norm": True}))
    before, source = tiny.weights(engine.method.student), tiny.patches()
    source["data"][0, 0, 18, 18] = torch.nan
    assert not tiny.step(engine, source).applied
    assert torch.equal(tiny.weights(engine.method.student), before)
    assert tiny.step(engine).applied
    assert tiny.weights(engine.method).isfinite().all()
    assert not torch.equal(tiny.weights(engine.method.student), before)


def test_back_propagating_in_turn_gives_the_gradient_of_the_sum():
    method, batch = tiny.method("rahp", threshold=0.4), tiny.batch()
    reference = copy.deepcopy(method)
    engine = tiny.engine(method, views=lambda *_: batch)
    tiny.step(engine, seed=2)
    gradients = torch.autograd.grad(
        sum(tiny.terms(reference, batch).values()), list(reference.parameters()), materialize_grads=True
    )
    torch.testing.assert_close(
        engine.optimizer.gradients, torch.cat([g.flatten() for g in gradients]), atol=1e-4, rtol=1e-3
    )


class Recorder(TorchDispatchMode):
    """Every operation with its shapes, and those that would make the host wait for a GPU or copy to it."""

    WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "unique", "equal", "is_nonzero")

    def __init__(self):
        super().__init__()
        self.operations, self.waiting = [], []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        name = function.overloadpacket.__name__
        inputs = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
        self.operations.append((name, [tensor.shape for tensor in inputs]))
        is_masked_index = name.startswith("index") and any(index.dtype == torch.bool for index in inputs[1:])
        if name in self.WAITING or is_masked_index:
            self.waiting.append(name)
        return function(*arguments, **options or {})


@pytest.mark.parametrize(
    "task", [dataclasses.replace(tiny.TASK_2D, image_channels=3, is_rgb=True), tiny.TASK_3D], ids=["2d", "3d"]
)
@pytest.mark.parametrize("name", tiny.METHODS)
def test_a_step_has_static_operations_and_never_waits_for_the_device(name, task):
    engine, recorders = tiny.engine(tiny.method(name, task)), [Recorder(), Recorder()]
    for seed, recorder in enumerate(recorders):
        source = tiny.patches(task, seed=seed)
        engine.progress.fill_(0.9 * seed)
        with recorder:
            engine.optimize(source)
    assert recorders[0].waiting == []
    assert recorders[0].operations == recorders[1].operations


@pytest.mark.parametrize("name", tiny.METHODS)
def test_a_step_leaves_no_tensor_on_the_host(name):
    """On the meta device, as on a GPU, mixing in a host tensor is an error."""
    method = tiny.method(name).to("meta")
    source = {key: value.to("meta") for key, value in tiny.patches().items()}
    batch = tiny.Views(method.task, TrainingSettings())(source, torch.zeros((), device="meta"))
    assert all(term.is_meta for term in tiny.terms(method, batch).values())


WIDE = {"features": (16, 16, 16, 16)}


@pytest.mark.parametrize("name", ["rahp", "udsmt"])
def test_a_tight_budget_recomputes_and_learns_the_same(name):
    source, engines = tiny.patches(labeled=4, unlabeled=4), []
    method = tiny.method(name, network_options=WIDE, channel_dropout=0)
    roomy = memory.fit_in_memory(copy.deepcopy(method), tiny.batch(source=source), budget_gb=None, stock_batch=4)
    assert not roomy.recompute
    for budget in (None, 0.5 * roomy.estimate / memory.GB):
        engines.append(tiny.engine(copy.deepcopy(method), memory_gb=budget))
        tiny.step(engines[-1], source)
    assert 1 <= engines[1].method.student.execution.chunk < 8
    torch.testing.assert_close(*(tiny.weights(engine.method) for engine in engines), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", tiny.METHODS)
def test_by_default_a_method_keeps_near_what_plain_nnunet_needs(name, monkeypatch):
    monkeypatch.setattr(memory, "NNUNET_TARGET", 0)  # as if the plans filled it
    task = dataclasses.replace(tiny.TASK_3D, patch_size=(32, 32, 32), image_channels=1)
    method = tiny.method(name, task, network_options={"features": (32, 32, 32)})
    plan = memory.fit_in_memory(method, tiny.batch(task), budget_gb=None, stock_batch=2)
    assert plan.estimate <= plan.budget


def test_batch_norm_is_recomputed_whole():
    method, source = (
        tiny.method("cps", network_options=WIDE | {"batch_norm": True}),
        tiny.patches(labeled=4, unlabeled=4),
    )
    roomy = memory.fit_in_memory(copy.deepcopy(method), tiny.batch(source=source), budget_gb=None, stock_batch=4)
    engines = [tiny.engine(copy.deepcopy(method), memory_gb=gb) for gb in (None, 0.8 * roomy.estimate / memory.GB)]
    for engine in engines:
        tiny.step(engine, source)
    assert engines[1].method.student.execution.recompute
    torch.testing.assert_close(*(engine.optimizer.gradients for engine in engines))


def test_an_impossible_budget_names_the_settings():
    with pytest.raises(InputError, match=r"memory_gb is 0.0001.*labeled_batch"):
        tiny.step(tiny.engine(tiny.method("rahp"), memory_gb=1e-4))


def test_out_of_memory_names_the_setting_to_lower():
    def exhaust(*_):
        raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError, match="Lower memory_gb"):
        tiny.step(tiny.engine(tiny.method("supervised"), views=exhaust))


@pytest.mark.parametrize("name", tiny.METHODS)
def test_bfloat16_gives_nearly_the_same_loss(name, monkeypatch):
    monkeypatch.setattr("nnunet_ssl.engine.step.mixed_dtype", lambda device: torch.bfloat16)
    full, mixed = (tiny.step(tiny.engine(tiny.method(name), precision=p)).values["loss"] for p in ("float32", "mixed"))
    assert mixed != full
    assert mixed == pytest.approx(full.item(), rel=0.05)


def test_the_layout_keeping_instance_norm_is_pytorchs():
    features, weight, bias = torch.randn(2, 4, 3, 5, 6), torch.randn(4), torch.randn(4)
    ours = instance_norm(features.to(memory_format=torch.channels_last_3d), weight, bias, 1e-5)
    torch.testing.assert_close(ours, torch.nn.functional.instance_norm(features, weight=weight, bias=bias))
    assert ours.is_contiguous(memory_format=torch.channels_last_3d)


def test_compiled_and_uncompiled_engines_agree_and_load_each_others_state():
    engines = [tiny.engine(tiny.method("rahp", threshold=0.4), compile=compiled) for compiled in (False, True)]
    with torch.compiler.set_stance(force_backend="eager"):  # traces everything, and needs no C++ compiler
        for seed in range(2):
            torch.testing.assert_close(*(tiny.step(e, seed=seed).values for e in engines), atol=1e-3, rtol=1e-3)
            states = [copy.deepcopy(engine.state_dict()) for engine in engines]
            for engine, state in zip(engines, reversed(states), strict=True):
                engine.load_state_dict(state)


@tiny.NEEDS_GPU
@pytest.mark.parametrize("task", [tiny.TASK_2D, tiny.TASK_3D], ids=["2d", "3d"])
def test_a_gpu_takes_the_same_steps_as_the_cpu(task):
    batch, changes = tiny.batch(task), []
    for device in ("cpu", "cuda"):
        moved = dataclasses.replace(batch, **tree_map(lambda tensor, to=device: tensor.to(to), vars(batch)))
        engine = tiny.engine(tiny.method("supervised", task), device, lambda *_, fixed=moved: fixed, muon_rate=0.003)
        before = tiny.weights(engine.method)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            for _ in range(7):  # the last three are replayed
                tiny.step(engine)
        changes.append(tiny.weights(engine.method) - before)
    assert engine._run.captured is not None
    assert torch.dist(*changes) < 0.05 * changes[0].norm()


@tiny.NEEDS_GPU
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", tiny.METHODS)
def test_a_replayed_step_learns_as_an_eager_one(name, compiled):
    losses = []
    for graph in (False, True):
        torch.compiler.reset()
        engine = tiny.engine(tiny.method(name), "cuda", cuda_graph=graph, compile=compiled)
        losses.append([tiny.step(engine, tiny.patches(seed=seed), seed).values["loss"].item() for seed in range(8)])
    assert engine._run.captured is not None
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


def test_a_term_that_begins_within_an_epoch_is_averaged_over_its_own_steps():
    monitor = EpochMonitor(tiny.TASK_2D, torch.device("cpu"))
    for values in ({"loss": 1.0}, {"loss": 3.0, "loss/late": 2.0}):
        monitor.add(StepReport({k: torch.tensor(v) for k, v in values.items()}, torch.tensor(True), torch.empty(0)), ())
    assert monitor.end_epoch() == {"loss": 2, "loss/late": 2}


def test_an_epoch_interrupted_under_0_1_keeps_its_means():
    monitor = EpochMonitor(tiny.TASK_2D, torch.device("cpu"))
    sums = {"loss": torch.tensor(6.0), "_applied": torch.tensor(2)}
    monitor.load_state_dict(monitor.state_dict() | {"steps": 2, "sums": sums})
    assert monitor.end_epoch() == {"loss": 3}


def test_collapse_and_a_vanishing_class_are_reported():
    healthy = {"accepted/a": 0.5, "accepted/b": 0.2}
    some, none = np.array([5, 5]), np.array([0, 0])
    assert list(warnings(tiny.CLASSES, [healthy], predicted=some, present=some)) == []
    (vanished,) = warnings(tiny.CLASSES, [healthy, healthy | {"accepted/b": 0}], predicted=some, present=some)
    assert vanished == "Vanished from the pseudo-labels: b."
    (collapsed,) = warnings(tiny.CLASSES, [{}], predicted=none, present=some)
    assert "nothing but background" in collapsed
