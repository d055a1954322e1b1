"""Lets one process at a time write a folder."""

import contextlib
import errno
import fcntl
import os
import platform
from pathlib import Path
from typing import Iterator

from trpo_kfac.messages import InputError
from trpo_kfac.system.user_records import key_of

LOCK, HOLDER = ".lock", ".lock.holder"


@contextlib.contextmanager
def holding(path: Path, descriptor: int) -> Iterator[None]:
    """`descriptor` is that of the folder's open LOCK. The system drops the lock however the process ends.

    filelock's release for Python 3.7 reports a folder as in use where the file system has no locks, and later ones
    switch to a marker file that a kill leaves in the way.
    """
    with contextlib.ExitStack() as stack:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise _in_use(path) from None
            stack.enter_context(_marked(path))
        yield


@contextlib.contextmanager
def _marked(path: Path) -> Iterator[None]:
    """For a file system with no locks. A marker that a dead process of this machine left is taken over."""
    marker, machine = path / HOLDER, key_of(platform.node())
    with contextlib.suppress(OSError, ValueError):
        its_machine, process = marker.read_text().split()
        if its_machine == machine and _has_ended(int(process)):
            marker.unlink()
    try:
        with marker.open("x") as file:
            file.write(f"{machine} {os.getpid()}")
    except FileExistsError:
        raise _in_use(path, f" If it ran on another machine and is gone, remove {marker}.") from None
    try:
        yield
    finally:
        with contextlib.suppress(FileNotFoundError):
            marker.unlink()


def _has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _in_use(path: Path, more: str = "") -> InputError:
    return InputError(f"{path} is in use by another process. Wait for that run, or stop it.{more}")
