"""Each method against its paper's formulas."""

import dataclasses

import literal
import pytest
import tiny
import torch

from nnunet_ssl.augment.appearance import strong_appearance
from nnunet_ssl.augment.intensity import clipped_noise
from nnunet_ssl.methods.base import Notes
from nnunet_ssl.networks.segmenter import Segmenter
from nnunet_ssl.networks.teacher import Teacher

TASK = tiny.TASK_2D
SEMI_SUPERVISED = [name for name in tiny.METHODS if name != "supervised"]
LOW_THRESHOLD = {"threshold": 0.45}  # an untrained network is never sure


def plain(name, **settings):
    """The method without deep supervision, as in the papers, and with a teacher that differs from its student."""
    method = tiny.method(name, **settings)
    for module in method.modules():
        if isinstance(module, Segmenter):
            module.network.decoder.deep_supervision = False
            module.network.decoder.seg_layers[-1].weight.data *= 4 if isinstance(module, Teacher) else 3
    return method


LITERAL = {
    "ssl": (literal.paste, LOW_THRESHOLD | {"box_probability": 1}),
    "rahp": (literal.rahp, LOW_THRESHOLD | {"rpal_patch": 2}),
    "udsmt": (literal.udsmt, {}),
    "mean_teacher": (literal.mean_teacher, {}),
    "uamt": (lambda method, batch: literal.mean_teacher(method, batch, passes=8), {}),
    "cps": (literal.cps, {}),
    "fixmatch": (literal.fixmatch, LOW_THRESHOLD),
    "unimatch": (literal.unimatch, LOW_THRESHOLD),
    "self_training": (literal.self_training, {}),
}


def gradient(method, terms):
    trained = [parameter for parameter in method.parameters() if parameter.requires_grad]
    parts = torch.autograd.grad(sum(terms.values()), trained, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *((name, {}) for name in LITERAL),
        ("udsmt", {"strong_view": False}),
        ("ssl", {"closing": 0.4}),  # the batch is from half-way, so this has not begun
        ("ssl", {"closing": 0.6}),
    ],
)
def test_loss_and_gradient_are_the_papers(name, change):
    formula, settings = LITERAL[name]
    method, batch = plain(name, **settings | change), tiny.batch()
    stored = torch.where(batch.valid, (batch.weak > 0) + (batch.weak > 1).short(), -1)
    batch = dataclasses.replace(batch, stored_labels=stored)
    ours = tiny.terms(method, batch)
    torch.manual_seed(2)
    expected = formula(method, batch)
    torch.testing.assert_close(ours, expected, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(gradient(method, ours), gradient(method, expected), atol=1e-4, rtol=1e-3)


def test_the_closing_phase_changes_the_loss_on_regions_once_it_begins():
    never, not_yet, begun = (
        tiny.terms(tiny.method("ssl", tiny.TASK_3D, closing=share), tiny.batch(tiny.TASK_3D))["pasted"].item()
        for share in (0, 0.4, 0.6)
    )
    assert never == not_yet < begun < never + 2


@pytest.mark.parametrize(("progress", "weight"), [(0.1, 1), (0.5, 0.5)])
def test_bcp_pastes_both_ways_and_starts_with_labelled_patches_alone(progress, weight):
    method, batch, inputs = plain("bcp"), tiny.batch(progress=progress), []
    method.student.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    ours = tiny.terms(method, batch)
    own = (inputs[0] == batch.labeled)[:, 0]
    assert sorted(own.flatten(1).float().mean(1).tolist()) == pytest.approx([4 / 9, 5 / 9], abs=0.04)
    other = batch.labeled.roll(-1, 0) if weight == 1 else batch.weak
    assert torch.equal(inputs[0][:, 0][~own], other[:, 0][~own])

    logits, (labels, counted) = method.student(inputs[0])[0], literal.truth(batch)
    others, valid = (
        (labels.roll(-1, 0), counted.roll(-1, 0)) if weight == 1 else literal.confident(method.teacher, batch, 0)
    )
    expected = {
        "supervised": literal.entropy_loss(logits, labels, own & counted)
        + literal.dice(logits, labels, own & counted, 1),
        "pasted": weight
        * (literal.entropy_loss(logits, others, ~own & valid) + literal.dice(logits, others, ~own & valid, 1)),
    }
    torch.testing.assert_close(ours, expected)


def test_each_rahp_network_learns_from_the_others_labels_and_confidence():
    method = plain("rahp", threshold=0.9, rpal_weight=0)
    method.peer.network.decoder.seg_layers[-1].weight.data *= 0.01  # the peer is never sure
    terms = tiny.terms(method, tiny.batch())
    (terms["image"] + terms["feature"]).backward()
    assert not any(parameter.grad is not None and parameter.grad.any() for parameter in method.student.parameters())
    assert any(parameter.grad is not None and parameter.grad.any() for parameter in method.peer.parameters())


@pytest.mark.parametrize("name", tiny.METHODS)
def test_without_unlabelled_patches_the_student_alone_learns_from_the_labelled_ones(name):
    method, batch = plain(name), tiny.batch(source=tiny.labeled_patches())
    expected = method.supervised_loss(method.student(batch.labeled), batch.target)
    torch.testing.assert_close(tiny.terms(method, batch), {"supervised": expected})


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize(("name", "second"), [("rahp", "peer"), ("cps", "peer"), ("udsmt", "guide")])
def test_a_second_network_shares_the_supervised_start_and_then_goes_its_own_way(name, second, batch_norm):
    method, control = (tiny.method(kind, network_options={"batch_norm": batch_norm}) for kind in (name, "supervised"))
    engine, of_control, other = tiny.engine(method), tiny.engine(control), getattr(method, second)
    for seed in range(2):
        for each in (engine, of_control):
            tiny.step(each, tiny.labeled_patches(), seed)
    torch.testing.assert_close(method.student.state(), control.student.state())
    torch.testing.assert_close(other.state(), method.student.state(), atol=0, rtol=0)
    tiny.step(engine)
    assert not any(torch.equal(a, b) for a, b in zip(other.kernels(), method.student.kernels(), strict=True))


def test_rahp_networks_start_apart():
    method = tiny.method("rahp")
    assert not torch.equal(tiny.weights(method.student), tiny.weights(method.peer))


@pytest.mark.parametrize(
    ("size", "strides", "expected"),
    [
        ((32, 32), [1, 2, 2, 2], (8, 8)),
        ((8, 32, 32), [1, (1, 2, 2), (1, 2, 2), 2], (8, 8, 8)),
        ((8, 8), [1, 2, 2], (4, 4)),
        ((8, 8), [1, 2], (8, 8)),
    ],
)
@pytest.mark.parametrize("residual", [False, True])
def test_rpal_takes_the_decoder_stage_nearest_stride_four(size, strides, expected, residual):
    task = dataclasses.replace(TASK, patch_size=size)
    options = {"strides": strides, "features": (4, 5, 6, 7)[: len(strides)], "residual": residual}
    method = tiny.method("rahp", task, network_options=options)
    assert method.student.features(torch.randn(1, 1, *size), method.rpal_stages).shape[2:] == expected
    assert tiny.terms(method, tiny.batch(task))["rpal"].isfinite()


@pytest.mark.parametrize(
    ("name", "change", "changed", "dropped"),
    [
        ("rahp", {"strong_perturbation": False, "feature_weight": 0}, {"image", "rpal"}, {"feature"}),
        ("rahp", {"cutmix_probability": 0}, {"image"}, set()),
        ("rahp", {"rpal_weight": 0}, set(), {"rpal"}),
        ("rahp", {"rpal_weight": 2}, {"rpal"}, set()),
        ("rahp", {"rpal_patch": 4}, {"rpal"}, set()),
        ("rahp", {"rpal_gate": "none"}, {"rpal"}, set()),
        ("rahp", {"rpal_size": 32}, {"rpal"}, set()),
        ("rahp", {"rpal_embedding": "standardized"}, {"rpal", "rpal_decorrelation"}, set()),
        ("rahp", {"threshold": 0.8}, {"image", "feature"}, set()),
        ("udsmt", {"mask": False}, {"defend"}, set()),
        ("udsmt", {"strong_view": False}, {"consistency", "defend"}, set()),
        ("udsmt", {"ramp": 0}, {"labeled_consistency", "consistency", "defend"}, set()),
        ("udsmt", {"guide": False}, {"supervised", "consistency", "defend"}, {"labeled_consistency"}),
        ("udsmt", {"guide": False, "mask": False}, {"supervised", "consistency"}, {"labeled_consistency", "defend"}),
    ],
)
def test_an_ablation_changes_its_own_terms_and_no_other(name, change, changed, dropped):
    base = LITERAL[name][1] | ({"rpal_embedding": "published"} if name == "rahp" else {})
    before, after = (tiny.terms(plain(name, **settings), tiny.batch()) for settings in (base, base | change))
    assert before.keys() - after.keys() == dropped
    assert {key for key in after if after[key] != before.get(key)} == changed


def test_without_the_guide_the_teacher_supplies_the_pseudo_labels():
    method, batch, notes = plain("udsmt", guide=False), tiny.batch(), Notes()
    tiny.terms(method, batch, notes)
    torch.manual_seed(2)
    assert torch.equal(
        notes.pseudo_labels.positive.float().argmax(1), method.teacher(clipped_noise(batch.weak))[0].argmax(1)
    )
    strong_appearance(batch.weak, batch.valid, method.task)  # its draws come before the mask's
    assert torch.equal(notes.pseudo_labels.mask[:, 0], literal.certain(method.teacher, batch, 2))


def permissive(name, task):
    has_threshold = hasattr(tiny.Method.registry[name].Settings, "threshold")
    return plain(name, task=task, **{"threshold": 0.4} if has_threshold else {})


@pytest.mark.parametrize("task", [tiny.TASK_2D, tiny.TASK_3D], ids=["2d classes", "3d regions"])
@pytest.mark.parametrize("name", SEMI_SUPERVISED)
def test_unlabelled_images_move_the_student_and_never_a_teacher(name, task):
    gradients = []
    for seed in (0, 1):
        method = permissive(name, task)
        source = tiny.patches(task) | {"unlabeled_data": tiny.patches(task, seed=seed)["unlabeled_data"]}
        terms = tiny.terms(method, tiny.batch(task, source=source))
        sum(value for key, value in terms.items() if key not in ("supervised", "labeled_consistency")).backward()
        gradients.append(next(method.student.parameters()).grad)
        teachers = [module for module in method.modules() if isinstance(module, Teacher)]
        assert all(parameter.grad is None for teacher in teachers for parameter in teacher.parameters())
    assert gradients[0].any()
    assert gradients[0].isfinite().all()
    assert not torch.equal(*gradients)


@pytest.mark.parametrize("name", SEMI_SUPERVISED)
def test_padding_carries_no_unlabelled_loss(name):
    source = tiny.patches()
    source["unlabeled_target"].fill_(-1)
    batch = tiny.batch(source=source)
    batch.target.mask.fill_(False)  # or a box from a labelled patch would count
    terms = tiny.terms(permissive(name, TASK), batch)
    assert not any(terms.values())


def test_teacher_is_the_moving_average():
    student = Segmenter(tiny.network(TASK, batch_norm=True))
    teacher, expected = Teacher(student, decay=0.7), tiny.weights(student.network)
    is_float = torch.cat(
        [torch.full((v.numel(),), v.is_floating_point()) for v in student.network.state_dict().values()]
    )
    for step in range(6):
        student(torch.randn(2, 1, 32, 32))
        for parameter in student.parameters():
            parameter.data += torch.randn_like(parameter)
        teacher.follow(student)
        decay = min(0.7, 1 - 1 / (step + 1))
        expected = decay * expected + (1 - decay) * tiny.weights(student.network)
        torch.testing.assert_close(tiny.weights(teacher.network)[is_float], expected[is_float])
    assert not teacher.train().training
