"""nnUNetv2_train with stopwatches on its trainer, for step.py: RESULT_FILE OPTIONS_AS_JSON ARGUMENT..."""

import copy
import json
import sys
import time
from collections import defaultdict
from pathlib import Path

import psutil
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.run import run_training

from nnunet_ssl.networks.faster_layers import FASTER


def now():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.time()


class Stopwatches:
    """Times the last `steps` steps of a run of one epoch, and its other parts."""

    def __init__(self, steps):
        self.steps = steps
        self.figures = defaultdict(float)

    def attach(self, trainer):
        self.trainer = trainer
        self._time_steps()
        for name in ("save_checkpoint", "perform_actual_validation", "_label_cases"):
            if hasattr(trainer, name):
                self._time(name)
        return trainer

    def _time(self, name):
        original = getattr(self.trainer, name)

        def timed(*arguments, **options):
            start = now()
            result = original(*arguments, **options)
            self.figures[name] = now() - start
            return result

        setattr(self.trainer, name, timed)

    def _time_steps(self):
        trainer, figures, original = self.trainer, self.figures, self.trainer.train_step
        done = start = 0

        def train_step(batch):
            nonlocal done, start
            result = original(batch)
            done += 1
            left = trainer.num_iterations_per_epoch - done
            if done == 1:
                figures["first_step"] = now() - psutil.Process().create_time()
            if left == self.steps:
                start, trainer.dataloader_train.seconds_waited = now(), 0
            if left == 0:
                figures["step"] = (now() - start) / self.steps
                figures["waiting"] = trainer.dataloader_train.seconds_waited / self.steps
            return result

        trainer.train_step = train_step


def label_with_nnunet(trainer):
    """The seconds that nnU-Net's predictor takes for the unlabelled cases, and the share of voxels that equal ours."""
    trainer.set_deep_supervision_enabled(False)
    predictor = nnUNetPredictor(use_mirroring=False, device=trainer.device, allow_tqdm=False)
    predictor.network, predictor.configuration_manager = copy.deepcopy(trainer.network), trainer.configuration_manager
    predictor.label_manager = labels = trainer.label_manager
    for layer in predictor.network.modules():
        if type(layer) in FASTER.values():
            layer.__class__ = getattr(torch.nn, type(layer).__name__)
    seconds = equal = voxels = 0
    for open_case in trainer.data.unlabeled.values():
        start, case = now(), open_case()
        inputs = case.crop(case.whole, labels.foreground_labels)[0]
        logits = predictor.predict_sliding_window_return_logits(torch.from_numpy(inputs))
        theirs = labels.convert_logits_to_segmentation(logits).cpu()
        seconds += now() - start
        ours = labels.convert_logits_to_segmentation(trainer.predict(inputs, mirrored=False))
        equal, voxels = equal + (ours == theirs).sum().item(), voxels + ours.numel()
    return {"nnunet_labeling": seconds, "equal_voxels": equal / voxels}


def use_literal_rahp():
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import literal

    from nnunet_ssl.methods.rahp import RAHP

    RAHP.losses = lambda method, batch, _: [literal.rahp(method, batch)]


def main():
    result_file, options = Path(sys.argv.pop(1)), json.loads(sys.argv.pop(1))
    watches, make_trainer = Stopwatches(options["steps"]), run_training.get_trainer_from_args

    def instrumented_trainer(*arguments, **keywords):
        trainer = make_trainer(*arguments, **keywords)
        if not options["validation"]:
            trainer.perform_actual_validation = lambda *_: None
        return watches.attach(trainer)

    if options["literal"]:
        use_literal_rahp()
    run_training.get_trainer_from_args = instrumented_trainer
    run_training.run_training_entry()
    figures = watches.figures
    if torch.cuda.is_initialized():
        figures["gpu_gb"] = torch.cuda.max_memory_allocated() / 2**30
    if "_label_cases" in figures:
        figures |= label_with_nnunet(watches.trainer)
    result_file.write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
