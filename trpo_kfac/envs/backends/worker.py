"""The far end of the `process` back end."""

import contextlib
import os
import threading
import time
from multiprocessing.connection import Connection

import threadpoolctl

from trpo_kfac.messages.errors import InputError, RunError


def serve(descriptor: int) -> None:
    """Answer None with a reset and actions with a step, until the trainer hangs up."""
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    threadpoolctl.threadpool_limits(1)
    with Connection(descriptor) as pipe, contextlib.suppress(EOFError, ConnectionError):
        try:
            _serve(pipe)
        except (InputError, RunError) as error:
            pipe.send(error)


def _serve(pipe: Connection) -> None:
    with pipe.recv().open() as envs:
        envs.watchdog.before_exit = lambda message: pipe.send(RunError(message))
        pipe.send(envs.spaces)
        while True:
            actions = pipe.recv()
            pipe.send(envs.reset() if actions is None else envs.step(actions))


def _exit_with_parent(parent: int) -> None:
    """An env that hangs in a step never sees the pipe close."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
