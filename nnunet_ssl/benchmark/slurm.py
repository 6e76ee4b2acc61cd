"""Running jobs on Slurm, through submitit."""

import getpass
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

lazy import submitit
lazy from submitit.helpers import DelayedSubmission

from nnunet_ssl.benchmark.job import Job
from nnunet_ssl.benchmark.local import core_share
from nnunet_ssl.benchmark.study import Run
from nnunet_ssl.errors import InputError

JOB_NAME = "nnUNetSSL"
MAX_TIMEOUTS = 100
SECONDS_TO_SAVE = 60
POLL_SECONDS = 10


class Requeueing:
    """The callable that submitit runs. Before the time limit, submitit calls `checkpoint` and requeues."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __call__(self) -> None:
        # In a thread, because `checkpoint` runs as a signal handler and must wait for it.
        self._ended = threading.Event()
        self._stopped = False
        threading.Thread(target=self._execute, daemon=True).start()
        self._ended.wait()
        if self._stopped:
            # Pre-empted or cancelled. Had we returned, Slurm would take the job for complete and not requeue it.
            time.sleep(10 * SECONDS_TO_SAVE)

    def _execute(self) -> None:
        try:
            self._stopped = not self.job.execute(core_share(1))
        finally:
            self._ended.set()

    def checkpoint(self) -> Any:
        self.job.stop()
        self._ended.wait(SECONDS_TO_SAVE)
        return DelayedSubmission(Requeueing(Job(self.job.run, self.job.steps)))


def require_slurm() -> None:
    if not find_spec("submitit"):
        raise InputError("--slurm needs submitit: pip install submitit")
    if not shutil.which("sbatch"):
        raise InputError("--slurm needs sbatch, which is not on the PATH. Run this on the cluster's login node.")


def submit(jobs: Sequence[Job], options: Mapping[str, str], *, gpu: bool) -> dict[str, Run]:
    """Submit those that are not in the queue already, with sbatch's `options`. Returns all of them by job number."""
    queued = _queued()
    if queued is None:
        raise InputError("squeue does not answer, so Slurm seems to be down.")
    defaults = {"time": "24:00:00", "cpus-per-task": "8"}
    if gpu and not any(key.startswith(("gres", "gpus")) for key in options):
        defaults["gres"] = "gpu:1"
    # submitit spells sbatch's options with underscores, and an option without a value as True.
    parameters = {key.replace("-", "_"): value or True for key, value in (defaults | dict(options)).items()}
    submitted = {}
    for job in jobs:
        record = job.run.folder / "slurm_job.txt"
        if not record.exists() or record.read_text() not in queued:
            executor = submitit.SlurmExecutor(job.run.folder / "slurm", max_num_timeout=MAX_TIMEOUTS)
            executor.update_parameters(job_name=JOB_NAME, additional_parameters={"requeue": True} | parameters)
            job.run.failure_file.unlink(missing_ok=True)
            try:
                record.write_text(executor.submit(Requeueing(job)).job_id)
            except submitit.core.utils.FailedJobError as error:
                raise InputError(f"Slurm refused the job for {job.run}: {error}") from None
        submitted[record.read_text()] = job.run
    return submitted


def wait(submitted: Mapping[str, Run], on_end: Callable[[Run], None]) -> None:
    waiting = dict(submitted)
    while waiting:
        time.sleep(POLL_SECONDS)
        queued = _queued()
        for number in sorted(waiting.keys() - queued) if queued is not None else []:
            run = waiting.pop(number)
            if run.state == "unfinished":
                cause = f"Slurm job {number} was cancelled or lost; see {run.folder / 'slurm'}"
                run.failure_file.write_text(cause, encoding="utf-8")
            on_end(run)


def _queued() -> set[str] | None:
    """The user's jobs, or None if Slurm does not answer. submitit asks sacct, which not every cluster runs."""
    command = ["squeue", "--noheader", "--all", "--format=%i", f"--user={getpass.getuser()}"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if answer.returncode else set(answer.stdout.split())
