"""One measurement at a time on each GPU, among all the users of a machine."""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dualmode.errors import MachineError
from dualmode.installation.driver import CardIdentity
from dualmode.runs.names import slug
from dualmode.runs.records import Device, Note

LOCK_DIR = "DUALMODE_LOCK_DIR"

_held: set[tuple[int, int, str]] = set()


@contextmanager
def gpu_lock(device: Device | CardIdentity, on_wait: Callable[[Note], object] = lambda note: None) -> Iterator[None]:
    """Holds the GPU, waiting for it if need be; `on_wait` is told first. The lock ends with its holder's process.

    A thread that holds a GPU may take it again.
    """
    holder = (os.getpid(), threading.get_ident(), device.uuid)
    if holder in _held:
        yield
        return
    # Not TMPDIR, which differs between users and between batch jobs.
    path = Path(os.environ.get(LOCK_DIR) or "/tmp") / f"dualmode-{slug(device.uuid)}.lock"
    try:
        descriptor = _open(path)
    except OSError as error:
        raise MachineError(
            f"Cannot open the GPU's lock file {path}: {error.strerror}. "
            "Set DUALMODE_LOCK_DIR to a folder that every user of this machine can write."
        ) from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait(_busy(device, descriptor))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        _held.add(holder)
        yield
    finally:
        _held.discard(holder)
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough while a forked child has the descriptor
        os.close(descriptor)


def _open(path: Path) -> int:
    """Linux refuses O_CREAT on another user's file in /tmp (fs.protected_regular), and flock needs only to read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    os.fchmod(descriptor, 0o444)
    return descriptor


def _busy(device: Device | CardIdentity, descriptor: int) -> Note:
    status = os.fstat(descriptor)
    file = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
    who = ""
    with suppress(OSError):
        for fields in map(str.split, Path("/proc/locks").read_text().splitlines()):
            if fields[1] == "FLOCK" and fields[5] == file:
                who = f" (process {fields[4]})"
    evidence = f"Another dualmode run{who} is measuring on {device.name} {device.uuid}."
    return Note("gpu-busy", evidence, "Waiting for it to finish.", "info")
