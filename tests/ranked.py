"""What each of two gloo ranks runs. It lives here so that they can import it by name."""

import os
from unittest.mock import patch

import tiny
import torch
import torch.distributed as dist
from nnunetv2.run.run_training import get_trainer_from_args
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from nnunet_ssl.augment.views import Batch
from nnunet_ssl.engine import memory
from nnunet_ssl.losses.target import Target

# No CutMix, dropout or noise: their draws differ between one process and two.
DETERMINISTIC = {
    "supervised": {},
    "cps": {},
    "self_training": {"strong_perturbation": False},
    "rahp": {
        "threshold": 0.4,
        "strong_perturbation": False,
        "channel_dropout": 0,
        "rpal_embedding": "standardized",
        "rpal_patch": 2,
    },
}


def gradients(samples):
    """Each method's gradient for some samples of one batch of three, of which the second has no valid voxel."""
    results = {}
    for task in (tiny.TASK_2D, tiny.TASK_3D):
        source = tiny.patches(task, labeled=3, unlabeled=3)
        source["unlabeled_target"][1] = -1
        whole = tiny.batch(task, source=source)
        target = Target(*(tensor[samples] for tensor in whole.target))
        unlabeled = (tensor[samples] for tensor in (whole.weak, whole.stored_labels, whole.source_voxels))
        part = Batch(whole.labeled[samples], target, *unlabeled, whole.progress)
        for name, settings in DETERMINISTIC.items():
            engine = tiny.engine(tiny.method(name, task, **settings), views=lambda *_, part=part: part)
            tiny.step(engine)
            results[name, len(task.patch_size)] = engine.optimizer.gradients
    return results


def trainer_on_cpu(name, rank):
    """nnU-Net's constructor takes several ranks to mean CUDA, so it learns of them afterwards."""
    with patch(f"{nnUNetTrainer.__module__}.dist", **{"is_initialized.return_value": False}):
        trainer = get_trainer_from_args("1", "2d", "all", name, device=torch.device("cpu"))
    vars(trainer).update(is_ddp=True, local_rank=rank, global_rank=rank, world_size=2, local_world_size=2)
    return trainer


def run_rank(rank, environment, folder, trainers):
    os.environ.update(environment, OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    dist.init_process_group("gloo", init_method=f"file://{folder}/rendezvous", rank=rank, world_size=2)
    # One rank alone is short of memory.
    with patch.object(memory, "_usable_memory", lambda device: 1e12 if rank else 1):
        results = {"gradients": gradients(slice(rank, None, 2))}
    for name in trainers:
        trainer = trainer_on_cpu(name, rank)
        trainer.run_training()
        trainer.perform_actual_validation()
        results[name] = tiny.weights(trainer.method)
    torch.save(results, folder / f"rank{rank}.pt")
    dist.destroy_process_group()
