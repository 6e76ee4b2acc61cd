"""Time nnUNetSSL_predict beside nnU-Net's predictors, as whole commands. The ratio is to the faster of them.

The models are untrained stock U-Nets, which cost the same as trained ones.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from measure import header, ratio, row, run
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

from nnunet_ssl.compatibility import is_nnunet_2_8

# The patch, the channels of the first stage, the images' shape and their number.
CASES = {
    "2D, small slices": ((56, 40), 32, (36, 50, 35), 4),
    "2D, large slices": ((256, 224), 16, (10, 256, 216), 4),
    "3D": ((40, 56, 40), 16, (36, 50, 35), 4),
}


def write_model(folder, patch, width):
    dimensions, stages = len(patch), 6 if min(patch) > 200 else 4
    architecture = {
        "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
        "arch_kwargs": {
            "n_stages": stages,
            "features_per_stage": [width * 2**stage for stage in range(stages)],
            "conv_op": f"torch.nn.Conv{dimensions}d",
            "kernel_sizes": [[3] * dimensions] * stages,
            "strides": [[1] * dimensions] + [[2] * dimensions] * (stages - 1),
            "n_conv_per_stage": 2,
            "n_conv_per_stage_decoder": 2,
            "conv_bias": True,
            "norm_op": f"torch.nn.InstanceNorm{dimensions}d",
            "norm_op_kwargs": {"affine": True},
            "nonlin": "torch.nn.LeakyReLU",
            "nonlin_kwargs": {"inplace": True},
        },
        "_kw_requires_import": ["conv_op", "norm_op", "nonlin"],
    }
    configuration = {
        "architecture": architecture,
        "patch_size": patch,
        "spacing": [1] * dimensions,
        "preprocessor_name": "DefaultPreprocessor",
        "normalization_schemes": ["ZScoreNormalization"],
        "use_mask_for_norm": [False],
    }
    for kind in ("data", "seg", "probabilities"):
        configuration[f"resampling_fn_{kind}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{kind}_kwargs"] = {"is_seg": kind == "seg"}
    plans = {
        "configurations": {"timed": configuration},
        "image_reader_writer": "SimpleITKIO",
        "transpose_forward": [0, 1, 2],
        "transpose_backward": [0, 1, 2],
        "foreground_intensity_properties_per_channel": {"0": {}},
    }
    dataset = {"channel_names": {"0": "MR"}, "labels": {"background": 0, "a": 1, "b": 2}, "file_ending": ".nii.gz"}
    checkpoint = {
        "network_weights": get_network_from_plans(*architecture.values(), 1, 3).state_dict(),
        "trainer_name": "nnUNetTrainer",
        "init_args": {"configuration": "timed"},
        "inference_allowed_mirroring_axes": tuple(range(dimensions)),
    }
    (folder / "fold_0").mkdir(parents=True)
    torch.save(checkpoint, folder / "fold_0/checkpoint_final.pth")
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-device", default="cpu")
    device = parser.parse_args().device
    peers = ["nnUNetv2_predict"] + ["nnUNetv2_predict_streaming"] * (not is_nnunet_2_8())
    header("Model", "Images", "`nnUNetSSL_predict`", *(f"`{peer}`" for peer in peers), "Ratio", "Equal voxels")
    for name, (patch, width, shape, count) in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            write_model(root / "Dataset001_Timed/nnUNetTrainer__nnUNetPlans__timed", patch, width)
            (root / "images").mkdir()
            for index in range(count):
                voxels = np.random.default_rng(index).normal(size=shape).astype(np.float32)
                sitk.WriteImage(sitk.GetImageFromArray(voxels), root / f"images/case{index}_0000.nii.gz")
            # With 0 workers nnU-Net starts no processes, which is its cheapest way on few images.
            flags = ["-i", root / "images", "-d", "Dataset001_Timed", "-c", "timed", "-f", "0"]
            flags += ["-npp", "0", "-nps", "0"]
            commands, environment = ("nnUNetSSL_predict", *peers), {"nnUNet_results": scratch}
            ours, *theirs = (
                run(c, *flags, "-device", device, "-o", root / c, environment=environment) for c in commands
            )
            masks = [sitk.GetArrayFromImage(sitk.ReadImage(root / c / "case0.nii.gz")) for c in commands[:2]]
            images, fastest = f"{count} of {'x'.join(map(str, shape))}", min(peer.seconds for peer in theirs)
            row(name, images, ours, *theirs, ratio(fastest, ours.seconds), f"{np.equal(*masks).mean():.2%}")


if __name__ == "__main__":
    main()
