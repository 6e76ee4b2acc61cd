import copy
import random

import pytest
import torch
from torch import nn

from nnunet_ssl.networks import convolution
from nnunet_ssl.networks.faster_layers import use_faster_layers

needs_onednn = pytest.mark.skipif(convolution._onednn_instructions() not in ("AVX2", "AVX512"), reason="needs x86")


def faster(layer):
    use_faster_layers(twin := copy.deepcopy(layer))
    assert type(twin) is not type(layer)
    return twin


def output_and_gradients(layer, features):
    output = layer(features)
    wanted = [tensor for tensor in (features, *layer.parameters()) if tensor.requires_grad]
    return output, torch.autograd.grad(output.sin().sum(), wanted)


def assert_same(layer, features, twin=None):
    ours, theirs = (output_and_gradients(one, features) for one in (twin or faster(layer), layer))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)


@needs_onednn
@pytest.mark.parametrize("instructions", ["AVX2", "AVX512"])
def test_any_convolution_gives_pytorchs_output_and_gradients(instructions, monkeypatch):
    monkeypatch.setattr(convolution, "_onednn_instructions", lambda: instructions)
    draw = random.Random(0)
    torch.manual_seed(0)
    for _ in range(60):
        kernel, stride, padding, dilation = (draw.choices(of, k=3) for of in ([1, 3], [1, 2], [0, 1, 2], [1, 1, 2]))
        channels = draw.choices([1, 3, 8, 12, 16], k=2)
        layer = nn.Conv3d(*channels, kernel, stride, padding, dilation, bias=draw.random() < 0.7)
        features = torch.randn(draw.choice([1, 2]), channels[0], *draw.choices(range(5, 10), k=3))
        features = features.to(memory_format=draw.choice([torch.contiguous_format, torch.channels_last_3d]))
        draw.choice([features, layer.weight]).requires_grad_(draw.random() < 0.5)
        features.requires_grad_(features.requires_grad or not layer.weight.requires_grad)
        assert_same(layer, features)


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv3d(8, 8, 3, padding=1, groups=2),
        nn.Conv3d(8, 8, 3, padding=1, padding_mode="reflect"),
        nn.Conv3d(8, 8, 3, padding="same"),
        nn.Conv3d(8, 8, 3, padding=1, dtype=torch.float64),
        nn.InstanceNorm3d(8),
        nn.InstanceNorm3d(8, affine=True),
        nn.InstanceNorm3d(8, affine=True, track_running_stats=True).eval(),
    ],
    ids=str,
)
def test_a_users_own_kind_of_layer_keeps_its_meaning(layer):
    dtype = next(layer.parameters(), torch.zeros(())).dtype
    assert_same(layer, torch.randn(2, 8, 4, 5, 6, dtype=dtype, requires_grad=True))


def test_a_convolution_follows_autocast_and_compiles_into_one_graph():
    layer, features = nn.Conv3d(8, 8, 3, padding=1), torch.randn(1, 8, 4, 5, 6)
    assert_same(layer, features, torch.compile(faster(layer), backend="eager", fullgraph=True))
    with torch.autocast("cpu", torch.bfloat16):
        assert faster(layer)(features).dtype == torch.bfloat16


@needs_onednn
def test_a_single_volume_is_not_unfolded():
    layer = faster(nn.Conv3d(8, 8, 3, padding=1))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler, torch.inference_mode():
        layer(torch.randn(1, 8, 16, 16, 16))
    assert [event.key for event in profiler.key_averages() if "conv" in event.key] == ["aten::mkldnn_convolution"]
