"""What child processes of the tests run. It lives here so that they can import it by name."""

import errno
import importlib
import itertools
import os
import resource
import signal

from synthetic import train


def _full_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "terminate": lambda: os.kill(os.getpid(), signal.SIGTERM),
    "time limit": lambda: os.kill(os.getpid(), signal.SIGUSR1),
    "full disk": _full_disk,
    "small files only": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000)),
}


def train_with_fault(environment, trainer, function, call, fault, flags):
    """`function` is written MODULE:NAME or MODULE:CLASS.NAME."""
    os.environ.update(environment)
    module, _, path = function.partition(":")
    owner_name, _, name = path.rpartition(".")
    owner = importlib.import_module(module)
    owner = getattr(owner, owner_name) if owner_name else owner
    original, calls = getattr(owner, name), itertools.count(1)

    def with_fault(*arguments, **options):
        if next(calls) == call:
            FAULTS[fault]()
        return original(*arguments, **options)

    setattr(owner, name, with_fault)
    train(trainer, *flags)
