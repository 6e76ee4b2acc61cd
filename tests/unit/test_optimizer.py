import copy

import pytest
import tiny
import torch

from nnunet_ssl.engine.muon import move_kernels, orthogonalized
from nnunet_ssl.engine.optimizer import FLOAT16_SCALE, GuardedOptimizer
from nnunet_ssl.engine.schedule import rate_share
from nnunet_ssl.methods.supervised import Supervised
from nnunet_ssl.networks.pvt import PVTNetwork
from nnunet_ssl.networks.segmenter import Segmenter
from nnunet_ssl.networks.unets import RAHPUNet
from nnunet_ssl.settings.training import TrainingSettings
from nnunet_ssl.trainers.run_settings import resolve, resumed


def take_step(optimizer, network, image):
    optimizer.zero_gradients()
    optimizer.backward(loss := network(image).square().mean())
    return optimizer.step(loss.detach())


def take_clipped_step(optimizer, network, image):
    network.zero_grad()
    network(image).square().mean().backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 12)
    optimizer.step()


def literal_orthogonalized(matrix):
    """The iteration acts on each singular value alone."""
    left, values, right = torch.linalg.svd(matrix.double() / matrix.norm(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return (left @ values.diag() @ right).float()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_step_is_clipped_sgd(dtype):
    torch.manual_seed(0)
    ours = torch.nn.Conv2d(2, 3, 3).to(memory_format=torch.channels_last)
    theirs = copy.deepcopy(ours)
    guarded = GuardedOptimizer(ours.parameters(), TrainingSettings(weight_decay=0.01), dtype)
    guarded.set_rates(0.5)
    plain = torch.optim.SGD(theirs.parameters(), 0.05, momentum=0.9, nesterov=True, weight_decay=0.01)
    for size in (0.1, 30, 1):
        take_step(guarded, ours, image := size * torch.randn(2, 2, 5, 5))
        take_clipped_step(plain, theirs, image)
    torch.testing.assert_close(tiny.weights(ours), tiny.weights(theirs))


@pytest.mark.parametrize(("momentum", "nesterov"), [(0.9, True), (0.9, False), (0, True), (0, False)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_muon_moves_kernels_by_its_formula_and_sgd_the_rest(momentum, nesterov, layout):
    torch.manual_seed(0)
    ours = torch.nn.Conv2d(2, 3, 3).to(memory_format=layout)
    theirs, velocity = copy.deepcopy(ours), 0
    settings = TrainingSettings(muon_rate=0.04, muon_decay=0.5, momentum=momentum, nesterov=nesterov)
    guarded = GuardedOptimizer(ours.parameters(), settings, torch.float32, [ours.weight])
    guarded.set_rates(0.5)
    plain = torch.optim.SGD([theirs.bias], 0.05, momentum, nesterov=nesterov and momentum > 0, weight_decay=1e-4)
    for size in (0.1, 30, 1):
        take_step(guarded, ours, image := size * torch.randn(2, 2, 5, 5))
        take_clipped_step(plain, theirs, image)
        velocity = momentum * velocity + theirs.weight.grad
        direction = theirs.weight.grad + momentum * velocity if nesterov else velocity
        step = literal_orthogonalized(direction.flatten(1)).view(3, 2, 3, 3)
        theirs.weight.data = (1 - 0.02 * 0.5) * theirs.weight.data - 0.02 * step
    torch.testing.assert_close(tiny.weights(ours), tiny.weights(theirs))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(16, 9), (8, 72), (64, 576)])
@pytest.mark.parametrize("size", [1e-8, 1e4])
def test_singular_values_end_near_one_at_any_scale(shape, size, dtype):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalized(size * torch.randn(2, *shape), dtype))
    assert 0.6 < values.min() <= values.max() < 1.25


@pytest.mark.parametrize(("channels", "rows"), [(64, 64), (96, 48), (320, 64)])
@pytest.mark.parametrize("device", tiny.DEVICES)
def test_wide_kernels_move_in_blocks_and_each_by_its_own_direction(channels, rows, device):
    torch.manual_seed(0)
    shapes = [(channels, inputs, 3, 3) for inputs in (12, *range(12, 20))]
    directions = {torch.zeros(shape, device=device): torch.randn(shape, device=device) for shape in shapes}
    move_kernels(directions, torch.ones((), device=device), 0, torch.float32)
    for kernel, direction in directions.items():
        expected = torch.cat([literal_orthogonalized(block) for block in direction.cpu().flatten(1).split(rows)])
        torch.testing.assert_close(-kernel.cpu().flatten(1), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("optimizer", "of_decoder"), [("muon", 0.5), ("sgd", 0.01)])
def test_scale_decay_spares_sgd_runs_and_an_encoder_that_may_be_pretrained(optimizer, of_decoder):
    pvt = PVTNetwork(1, 3, encoder="pvt_v2_b0")
    method = Supervised(lambda: Segmenter(pvt), tiny.TASK_2D, None)
    engine = tiny.engine(method, optimizer=optimizer, weight_decay=0.01, scale_decay=0.5)
    decays = {
        weight: group["weight_decay"] for group in engine.optimizer.sgd.param_groups for weight in group["params"]
    }
    assert {decays[weight] for weight in pvt.encoder.parameters()} == {0.01}
    assert {decays[weight] for weight in pvt.decoder.parameters() if weight.ndim == 1} == {of_decoder}


@pytest.mark.parametrize(
    ("values", "new", "kept"),
    [
        ({}, (0.15, 0.003), (0.03, 0.0001)),
        ({"weight_decay": 0.01}, (0.15, 0.01), (0.03, 0.01)),
        ({"muon_decay": 0.2, "scale_decay": 0}, (0.2, 0), (0.2, 0)),
    ],
)
def test_decays_are_the_users_or_else_those_that_a_resumed_run_began_with(values, new, kept):
    settings = resolve(values, planned_batch=2, nnunet_compiles=False)
    assert (settings.muon_decay, settings.scale_decay) == new
    settings = resumed(settings, values, {"optimizer": "muon", "muon_decay": 0.03, "weight_decay": 0.0001})
    assert (settings.muon_decay, settings.scale_decay) == kept


def test_muon_leaves_output_layers_teachers_and_pretrained_encoders_alone():
    unet = RAHPUNet(1, 2, [[1, 1], [2, 2]])
    spatial = {weight for weight in unet.parameters() if weight.shape[2:] == (3, 3)}
    assert spatial - set(Segmenter(unet).kernels()) == {unet.decoder.seg_layers[0].weight}
    pvt = PVTNetwork(3, 2, encoder="pvt_v2_b0")
    assert set() < set(Segmenter(pvt).kernels()) < set(pvt.decoder.parameters())
    assert tiny.method("ssl").teacher.kernels() == []


@pytest.mark.parametrize(
    ("values", "expected"),
    [({}, "muon"), ({"learning_rate": 0.01}, "sgd"), ({"learning_rate": 0.01, "optimizer": "muon"}, "muon")],
)
def test_a_given_learning_rate_means_sgd(values, expected):
    assert resolve(values, planned_batch=2, nnunet_compiles=False).optimizer == expected


def test_an_overflow_halves_the_loss_scale():
    guarded = GuardedOptimizer(torch.nn.Linear(1, 1).parameters(), TrainingSettings(), torch.float16)
    guarded.gradients.fill_(torch.inf)
    assert not guarded.step(torch.tensor(1.0))
    assert guarded.loss_scale == FLOAT16_SCALE / 2


@pytest.mark.parametrize(("step", "total"), [(0, 5000), (49, 5000), (100, 5000), (4000, 5000), (5, 40)])
def test_learning_rate_warms_up_and_decays(step, total):
    warm_up = min(1, max((step + 1) / 100, step / (total / 10)))
    assert rate_share(TrainingSettings(), step, step / total) == pytest.approx(warm_up * (1 - step / total) ** 0.9)
