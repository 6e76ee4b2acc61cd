"""The commands of one run. They share a process of their own, which saves imports and contains a crash."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path

from filelock import FileLock

from nnunet_ssl.benchmark.study import Run, Study
from nnunet_ssl.data.layout import FINAL_CHECKPOINT, in_both_formats
from nnunet_ssl.files import read_json, write_json

Steps = Sequence[tuple[Sequence[str], Sequence[str]]]  # files, any of which makes a command needless, and the command
STOPPED = (-signal.SIGTERM, 128 + signal.SIGTERM, -signal.SIGINT, 128 + signal.SIGINT)


@dataclass
class Job:
    run: Run
    steps: Steps
    _process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _stopping: bool = field(default=False, init=False)

    @classmethod
    def of(cls, study: Study, run: Run, device: str) -> Job:
        model = ["-tr", run.arm.trainer, "-p", run.arm.plans, "-device", device]
        train = ["nnUNetv2_train", study.raw.name, run.configuration, run.fold, *model, "--c"]
        evaluate = ["nnUNetSSL_evaluate", str(study.references), str(run.predictions), "-o", str(run.scores_file)]
        evaluate += ["-djfile", str(study.raw / "dataset.json"), *(f"--cases={case}" for case in run.cases)]
        scored = [run.scores_file]
        if study.scored_on == "cv":  # training ends by predicting the fold's validation cases
            steps = [([run.predictions / "summary.json"], train), (scored, evaluate)]
        else:
            images = study.image_files[run.cases[0]][0].parent
            predict = ["nnUNetSSL_predict", "-i", str(images), "-o", str(run.predictions), "--continue_prediction"]
            predict += ["-d", study.raw.name, "-c", run.configuration, "-f", run.fold, *model]
            trained = in_both_formats(run.fold_folder / FINAL_CHECKPOINT)
            steps = [(trained, train), (scored, predict), (scored, evaluate)]
        return cls(run, [(list(map(str, done)), command) for done, command in steps])

    def execute(self, environment: Mapping[str, str] | None = None) -> bool:
        """Bring the run to its end, or record why it failed. False if it was told to stop first."""
        run = self.run
        run.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(run.folder / ".lock"):  # another benchmark may be at the same run
            if run.state == "finished" or self._stopping:
                return not self._stopping
            run.failure_file.unlink(missing_ok=True)
            write_json(run.folder / "steps.json", self.steps)
            with open(run.log_file, "ab") as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-u", "-m", __name__, run.folder / "steps.json"],
                    stdin=subprocess.PIPE,  # see `_end_with_parent`
                    stdout=log,
                    stderr=log,
                    env={**os.environ, **(environment or {})},
                    start_new_session=True,  # Ctrl-C reaches it through `stop`, which lets it save
                )
            if self._stopping:
                self._process.terminate()
            with self._process.stdin or nullcontext():
                status = self._process.wait()
            self._end_workers()
            if self._stopping or status in STOPPED:
                return False
            if status:
                run.failure_file.write_text(_cause(run.log_file, status), encoding="utf-8")
            return True

    def stop(self) -> None:
        """Ask the training to save and end. `execute` returns once it has."""
        self._stopping = True
        if self._process is not None:
            self._process.terminate()

    def _end_workers(self) -> None:
        """nnU-Net's data loaders outlive a trainer that was killed."""
        if self._process is not None and hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)


def _cause(log_file: Path, status: int) -> str:
    if status < 0:
        return f"Killed by {signal.Signals(-status).name}" + (", perhaps for lack of memory" * (status == -9))
    lines = log_file.read_text(encoding="utf-8", errors="replace").splitlines()[-200:]
    errors = [line for line in lines if not line.startswith(" ") and "error" in line.partition(":")[0].lower()]
    return errors[-1][:500] if errors else f"Exit status {status}"


def run_command(command: Sequence[str]) -> None:
    """Run an installed console script in this process."""
    script = entry_points(group="console_scripts")[command[0]].load()
    outer, sys.argv = sys.argv, list(command)
    try:
        script()
    finally:
        sys.argv = outer


def run_steps(steps: Steps) -> None:
    for done, command in steps:
        if not any(map(os.path.exists, done)):
            print("$", *command)
            run_command(command)


def _end_with_parent() -> None:
    """The pipe closes if the benchmark is killed. Training on would collide with the benchmark that takes over."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if hasattr(signal, "SIGUSR2"):
        # Slurm's warning of the time limit reaches every process of the job, and would kill this one before it saves.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    run_steps(read_json(Path(sys.argv[1])))
