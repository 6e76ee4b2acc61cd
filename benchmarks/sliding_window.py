"""Time the prediction of a preprocessed image, with mirroring, beside nnU-Net's predictor, both in memory.

The models are prediction.py's. Imports and files, which that script includes, are left out.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch
from measure import header, ratio, row, time_calls
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from prediction import CASES, write_model

from nnunet_ssl.inference.model import Model
from nnunet_ssl.inference.model_folder import ModelFolder

REPEATS = 3


def timed(predict, image):
    """The median seconds after a warm-up, and the mask."""
    seconds, logits = time_calls(lambda: predict(image).cpu(), 1 + REPEATS, time.perf_counter)
    return statistics.median(seconds[1:]), logits.float().argmax(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-device", default="cpu", type=torch.device)
    device = parser.parse_args().device
    header("Model", "Image", "Ours, ms", "nnU-Net, ms", "Ratio", "Equal voxels")
    for name, (patch, width, shape, _) in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            write_model(folder := Path(scratch), patch, width)
            model = Model(ModelFolder.open(folder), device)
            predictor = nnUNetPredictor(device=device, allow_tqdm=False)
            predictor.initialize_from_trained_model_folder(scratch, [0])
        image = torch.randn(1, *shape)
        ours, mask = timed(model.logits, image)
        theirs, their_mask = timed(predictor.predict_sliding_window_return_logits, image)
        times = (f"{1000 * seconds:,.0f}" for seconds in (ours, theirs))
        row(name, "x".join(map(str, shape)), *times, ratio(theirs, ours), f"{(mask == their_mask).float().mean():.2%}")


if __name__ == "__main__":
    main()
