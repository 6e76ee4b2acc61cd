import random
from dataclasses import replace

import pytest
import tiny
import torch

from nnunet_ssl.crf import dense
from nnunet_ssl.crf.dense import refine
from nnunet_ssl.crf.settings import CRFSettings
from nnunet_ssl.errors import InputError

FULL_STRENGTH = CRFSettings(strength=1)


def scene(shape, classes=2, channels=1, seed=0, confidence=6.0):
    """True labels in blobs, a noisy image of them, and probabilities that are wrong near the blobs' edges."""
    generator = torch.Generator().manual_seed(seed)

    def smooth_noise(coarseness):
        coarse = torch.randn(1, classes, *[size // coarseness + 2 for size in shape], generator=generator)
        return torch.nn.functional.interpolate(coarse, shape, mode="trilinear" if len(shape) == 3 else "bilinear")[0]

    field = smooth_noise(12)
    truth = field.argmax(0)
    looks = torch.stack([torch.randperm(classes, generator=generator) for _ in range(channels)])
    image = looks[:, truth] + 0.15 * torch.randn(channels, *shape, generator=generator)
    return truth, image, (confidence * (field + 0.3 * smooth_noise(2))).softmax(0)


def all_pairs_mean_field(probabilities, image, spacing, settings):
    """The documented model, literally: every voxel against every other, none left out."""
    shape = probabilities.shape[1:]
    voxels = torch.ones(shape).nonzero()
    labels = probabilities.argmax(0).flatten()
    touching = torch.cdist(voxels.float(), voxels.float(), p=1) == 1
    on_boundary = (touching & (labels[:, None] != labels)).any(1)
    intensities = image.flatten(1).T
    spread = (intensities[on_boundary] - intensities[on_boundary].median(0).values).abs().mean(0)
    intensities = intensities / (settings.appearance_contrast * spread)
    millimeters = voxels * torch.tensor(spacing)
    distance = torch.cdist(millimeters, millimeters) ** 2
    difference = torch.cdist(intensities, intensities) ** 2 / len(image)
    smoothness = torch.exp(-distance / (2 * (settings.smoothness_mm or min(spacing)) ** 2))
    appearance = torch.exp(-distance / (2 * (settings.appearance_mm or 5 * min(spacing)) ** 2) - difference / 2)
    pairwise = settings.strength * (
        settings.smoothness_weight * smoothness / smoothness.sum(1, keepdim=True)
        + settings.appearance_weight * appearance / appearance.sum(1, keepdim=True)
    )
    unary = logits = probabilities.flatten(1).T.log() / settings.temperature
    for _ in range(settings.iterations):
        logits = unary + pairwise @ logits.softmax(1)
    return (logits * settings.temperature).softmax(1).T.view_as(probabilities)


@pytest.mark.parametrize(
    ("shape", "spacing", "classes", "channels", "changes"),
    [
        ((48, 50), (1.0, 1.0), 2, 1, {}),
        ((48, 50), (0.3, 0.5), 4, 3, {}),
        ((48, 50), (1.0, 1.0), 3, 1, {"smoothness_mm": 4.0, "appearance_mm": 30.0}),
        ((48, 50), (1.0, 1.0), 3, 1, {"appearance_mm": 2.0, "strength": 2.0, "temperature": 1.0}),
        ((48, 50), (1.0, 1.0), 2, 16, {}),
        ((13, 14, 15), (1.0, 1.0, 1.0), 2, 1, {}),
        ((13, 14, 15), (1.0, 1.0, 1.0), 3, 4, {"appearance_mm": 3.0}),
        ((13, 14, 15), (1.0, 1.0, 1.0), 3, 1, {"smoothness_weight": 0.0}),
        ((5, 22, 24), (5.0, 0.8, 0.8), 3, 3, {}),
        ((5, 22, 24), (999.0, 1.0, 1.0), 2, 1, {"iterations": 10}),
    ],
)
def test_agrees_with_all_pairs_mean_field(shape, spacing, classes, channels, changes):
    _, image, probabilities = scene(shape, classes, channels, confidence=10)
    settings = replace(FULL_STRENGTH, **changes)
    exact = all_pairs_mean_field(probabilities, image, spacing, settings)
    refined = refine(probabilities, image, spacing, settings)
    changed = (exact.argmax(0) != probabilities.argmax(0)).sum()
    assert changed > 50
    assert (refined.argmax(0) != exact.argmax(0)).sum() <= 0.06 * changed
    assert (refined - exact).abs().mean() < 0.06 * (probabilities - exact).abs().mean()


def test_an_appearance_kernel_of_one_voxel_is_the_roughest_case():
    _, image, probabilities = scene((48, 50), classes=3, confidence=10)
    settings = replace(FULL_STRENGTH, appearance_mm=1.0, strength=2.0, temperature=1.0)
    exact = all_pairs_mean_field(probabilities, image, (1.0, 1.0), settings).argmax(0)
    refined = refine(probabilities, image, (1, 1), settings).argmax(0)
    assert (refined != exact).sum() <= 0.12 * (exact != probabilities.argmax(0)).sum()


def test_the_smoothness_kernel_is_exact_where_every_voxel_is_open():
    generator = torch.Generator().manual_seed(0)
    probabilities, image = torch.rand(3, 6, 9, 11, generator=generator).softmax(0), torch.rand(1, 6, 9, 11)
    settings = replace(FULL_STRENGTH, appearance_weight=0.0, smoothness_mm=1.1)
    exact = all_pairs_mean_field(probabilities, image, (1.0, 1.0, 0.7), settings)
    torch.testing.assert_close(refine(probabilities, image, (1.0, 1.0, 0.7), settings), exact, atol=1e-3, rtol=0)


@pytest.mark.parametrize("seed", range(6))
def test_mends_errors_and_returns_probabilities(seed):
    shape = (40, 44) if seed % 2 else (12, 30, 28)
    truth, image, probabilities = scene(shape, classes=2 + seed % 3, channels=1 + seed % 4, seed=seed)
    before = probabilities.clone()
    refined = refine(probabilities, image, [1.0] * len(shape), FULL_STRENGTH)
    assert (refined.argmax(0) != truth).sum() < 0.6 * (probabilities.argmax(0) != truth).sum()
    torch.testing.assert_close(refined.sum(0), torch.ones(shape))
    assert torch.equal(probabilities, before)


@pytest.mark.parametrize("changes", [{"strength": 0.0}, {"smoothness_weight": 0.0, "appearance_weight": 0.0}])
def test_zero_weights_change_nothing(changes):
    _, image, probabilities = scene((20, 20))
    assert torch.equal(refine(probabilities, image, (1, 1), replace(FULL_STRENGTH, **changes)), probabilities)


def test_certain_and_empty_predictions_are_left_alone():
    truth, image, _ = scene((20, 20))
    for probabilities in torch.stack([1.0 - truth, truth]), torch.tensor([0.6, 0.4]).view(2, 1, 1).repeat(1, 20, 20):
        assert torch.equal(refine(probabilities, image, (1, 1), FULL_STRENGTH), probabilities)


def test_units_of_spacing_and_intensity_do_not_matter():
    _, image, probabilities = scene((8, 30, 30))
    expected = refine(probabilities, image, (2, 1, 1), FULL_STRENGTH)
    refined = refine(probabilities, image * 400 - 1000, (0.002, 0.001, 0.001), FULL_STRENGTH)
    torch.testing.assert_close(refined, expected, atol=0.01, rtol=0)


def test_one_slice_is_a_2d_image():
    _, image, probabilities = scene((30, 30))
    refined = refine(probabilities[:, None], image[:, None], (999, 1, 1), FULL_STRENGTH)
    assert torch.equal(refined[:, 0], refine(probabilities, image, (1, 1), FULL_STRENGTH))


def test_each_region_is_a_two_class_problem():
    _, image, probabilities = scene((40, 40), classes=3)
    regions = torch.stack([probabilities[1:].sum(0).clamp(max=1), probabilities[2]])
    for before, after in zip(regions, refine(regions, image, (1, 1), FULL_STRENGTH, regions=True), strict=True):
        exact = all_pairs_mean_field(torch.stack([1 - before, before]), image, (1.0, 1.0), FULL_STRENGTH)[1]
        assert (after - exact).abs().mean() < 0.06 * (before - exact).abs().mean()


@pytest.mark.parametrize("side", [1, 2])
@pytest.mark.parametrize(("contrast", "probability", "survives"), [(8, 0.8, True), (0, 0.999, True), (0, 0.8, False)])
def test_a_tiny_lesion_survives_if_it_is_visible_or_certain(side, contrast, probability, survives):
    image = torch.randn(1, 20, 20, 20, generator=torch.Generator().manual_seed(0))
    lesion = (slice(9, 9 + side),) * 3
    image[0][lesion] = contrast
    inside = torch.full((20, 20, 20), 1e-4)
    inside[lesion] = probability
    refined = refine(torch.stack([1 - inside, inside]), image, (1, 1, 1), FULL_STRENGTH)
    assert refined.argmax(0).sum() == (side**3 if survives else 0)


@pytest.mark.parametrize("seed", range(25))
def test_any_shape_layout_and_settings_move_no_logit_further_than_the_weights(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    shape = [draw.choice([1, 2, 7, 19]) for _ in range(draw.choice([2, 3]))]
    probabilities = (4 * torch.randn(*shape, draw.choice([2, 5, 300]))).softmax(-1).movedim(-1, 0)
    image = torch.randint(0, draw.choice([1, 256]), (*shape, draw.randint(1, 5)), dtype=torch.uint8).movedim(-1, 0)
    widths = {name: draw.choice([None, 1e-6, 2.5, 1e6]) for name in ("smoothness_mm", "appearance_mm")}
    settings = replace(FULL_STRENGTH, appearance_contrast=draw.choice([0.05, 100]), **widths)
    refined = refine(probabilities, image, [draw.choice([0.3, 1, 999]) for _ in shape], settings)
    moved = refined.log() - probabilities.log()
    bound = settings.temperature * (settings.smoothness_weight + settings.appearance_weight)
    assert (moved.amax(0) - moved.amin(0)).max() <= bound + 1e-3


def test_solving_in_parts_gives_the_same_labels(monkeypatch):
    _, image, probabilities = scene((150, 140), classes=3)
    whole = refine(probabilities, image, (1, 1), FULL_STRENGTH)
    monkeypatch.setattr(dense, "WORKING_BYTES", 4_000_000)
    in_parts = refine(probabilities, image, (1, 1), FULL_STRENGTH)
    assert not torch.equal(in_parts, whole)
    changed = (whole.argmax(0) != probabilities.argmax(0)).sum()
    assert (in_parts.argmax(0) != whole.argmax(0)).sum() < 0.03 * changed


def test_flat_channels_outliers_half_precision_and_autocast_are_harmless():
    truth, image, probabilities = scene((40, 40))
    image = torch.cat([image, torch.zeros_like(image)])
    image[0, 0, 0] = 1e30
    with torch.autocast("cpu"):
        refined = refine(probabilities.half(), image, (1, 1), FULL_STRENGTH)
    assert refined.dtype == torch.float16
    assert refined.isfinite().all()
    assert (refined.argmax(0) != truth).sum() < 0.6 * (probabilities.argmax(0) != truth).sum()


@pytest.mark.parametrize(("size", "spacing"), [((8, 9), (1, 1)), ((8, 8), (1, 1, 1)), ((8, 8), (0, 1))])
def test_inputs_that_do_not_fit_together_are_refused(size, spacing):
    with pytest.raises(InputError, match="spacing"):
        refine(torch.rand(2, 8, 8), torch.rand(1, *size), spacing, FULL_STRENGTH)


@tiny.NEEDS_GPU
def test_a_gpu_gives_the_same_result():
    _, image, probabilities = scene((20, 40, 40), classes=3, channels=2)
    on_gpu = refine(probabilities.cuda(), image.cuda(), (2, 1, 1), FULL_STRENGTH)
    torch.testing.assert_close(on_gpu.cpu(), refine(probabilities, image, (2, 1, 1), FULL_STRENGTH), atol=0.02, rtol=0)
