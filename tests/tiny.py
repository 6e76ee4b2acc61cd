"""Small networks, batches and engines for tests that need no files."""

import pytest
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet, ResidualEncoderUNet
from torch import nn

from nnunet_ssl.augment.views import Views
from nnunet_ssl.engine.step import Engine
from nnunet_ssl.losses.label_space import Classes, Regions
from nnunet_ssl.methods.base import Method, Notes
from nnunet_ssl.networks.segmenter import Segmenter
from nnunet_ssl.settings.catalog import sections
from nnunet_ssl.settings.training import TrainingSettings
from nnunet_ssl.task import Task

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]

sections()  # imports every method
METHODS = sorted(Method.registry)
CLASSES = Classes(names=("background", "a", "b"), ignore_label=3)
REGIONS = Regions(names=("both", "b"), members=((1, 2), (2,)), painted_as=(1, 2), ignore_label=3)
TASK_2D = Task(CLASSES, (32, 32), largest_rotation=0.5, mirror_axes=(0, 1))
TASK_3D = Task(
    REGIONS,
    (8, 16, 16),
    image_channels=2,
    has_thick_slices=True,
    batch_dice=False,
    largest_rotation=0.5,
    mirror_axes=(0, 1, 2),
)


def network(task, *, residual=False, batch_norm=False, features=(4, 8, 8, 8), strides=None):
    is_2d, stages = len(task.patch_size) == 2, len(features)
    norms = (nn.BatchNorm2d, nn.BatchNorm3d) if batch_norm else (nn.InstanceNorm2d, nn.InstanceNorm3d)
    return (ResidualEncoderUNet if residual else PlainConvUNet)(
        task.input_channels,
        stages,
        features,
        nn.Conv2d if is_2d else nn.Conv3d,
        3,
        strides or [1, *[2] * (stages - 1)],
        1,
        len(task.labels.names),
        1,
        conv_bias=True,
        norm_op=norms[not is_2d],
        norm_op_kwargs={"affine": True},
        nonlin=nn.LeakyReLU,
        deep_supervision=True,
    )


def method(name, task=TASK_2D, *, network_options=None, **settings):
    torch.manual_seed(0)
    kind = Method.registry[name]
    return kind(lambda: Segmenter(network(task, **network_options or {})), task, kind.Settings(**settings))


def patches(task=TASK_2D, *, labeled=2, unlabeled=2, seed=0):
    """Noise with random labels. The unlabelled patches have a strip of padding."""
    generator = torch.Generator().manual_seed(seed)
    size = [side + 4 for side in task.patch_size]
    mask = torch.zeros(unlabeled, 1, *size, dtype=torch.int16)
    mask[..., :6] = -1
    return {
        "data": torch.randn(labeled, task.input_channels, *size, generator=generator),
        "target": torch.randint(-1, 4, (labeled, 1, *size), generator=generator, dtype=torch.int16),
        "unlabeled_data": torch.randn(unlabeled, task.input_channels, *size, generator=generator),
        "unlabeled_target": mask,
    }


def labeled_patches(task=TASK_2D):
    return {key: value for key, value in patches(task).items() if not key.startswith("unlabeled")}


def batch(task=TASK_2D, *, progress=0.5, source=None):
    torch.manual_seed(1)
    return Views(task, TrainingSettings())(source or patches(task), torch.tensor(progress))


def terms(method, batch, notes=None):
    """The method's loss terms by name, summed over its yields."""
    torch.manual_seed(2)
    summed = {}
    for group in method.terms(batch, notes or Notes()):
        for name, value in group.items():
            summed[name] = summed.get(name, 0) + value
    return summed


def engine(method, device="cpu", views=None, **settings):
    settings = TrainingSettings(**{"precision": "float32", "optimizer": "muon"} | settings)
    views = views or Views(method.task, settings)
    return Engine(method, views, settings, torch.device(device), stock_batch=2, log=lambda line: None)


def step(engine, source=None, seed=0):
    return engine.step(source or patches(engine.method.task), progress=0.5, rate_share=1, seed=seed)


def weights(module):
    return torch.cat([tensor.detach().flatten().float().cpu() for tensor in module.state_dict().values()])
