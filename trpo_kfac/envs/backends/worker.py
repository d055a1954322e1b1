"""The far end of the `process` back end."""

import contextlib
import os
import threading
import time
from multiprocessing.connection import Connection

import threadpoolctl

from trpo_kfac.envs.backends.shares import answer_order
from trpo_kfac.messages.errors import InputError, RunError


def serve(descriptor: int) -> None:
    """Answer None with a reset, actions with a step, and an order with its results, until the trainer hangs up."""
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
            request = pipe.recv()
            if isinstance(request, bytes):
                pipe.send(answer_order(envs, request))
            else:
                pipe.send(envs.reset() if request is None else envs.step(request))


def _exit_with_parent(parent: int) -> None:
    """An env that hangs in a step never sees the pipe close."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
