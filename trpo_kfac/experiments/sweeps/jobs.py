"""A trial that is under way, and how it runs on this machine."""

import abc
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, NamedTuple, Optional

from trpo_kfac.storage.logs.table_readers import live_progress
from trpo_kfac.storage.trial_records import log_path
from trpo_kfac.system.cores import thread_variables


class Status(NamedTuple):
    timesteps: int
    ended: bool = False
    failure: Optional[str] = None
    lost: bool = False  # with its node, through no fault of its own
    return_mean: float = float("nan")


class Job(abc.ABC):
    @abc.abstractmethod
    def poll(self) -> Status: ...

    @abc.abstractmethod
    def interrupt(self) -> None:
        """Ask it to save and end."""

    @abc.abstractmethod
    def close(self) -> None:
        """End it now, if it hasn't ended."""


class LocalJob(Job):
    """A process of its own, so that a crash in a simulator costs one trial."""

    def __init__(
        self, run: Path, settings: Dict[str, Any], threads: int, scratch: Optional[str] = None, home: str = ""
    ) -> None:
        """`scratch` is a folder to remove if this process dies first. A run in it is copied to `home`."""
        self._run, self._interrupted = run, False
        environment = {**os.environ, **thread_variables(threads)}
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        self._outcome = tempfile.TemporaryFile()  # noqa: SIM115
        with log_path(run).open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "trpo_kfac.experiments.sweeps.trial"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment,
                pass_fds=[self._outcome.fileno()],
                start_new_session=True,  # or Ctrl-C would reach it twice
            )
        order: Dict[str, Any] = {"run": str(run), "settings": settings, "threads": threads, "scratch": scratch}
        order.update(outcome=self._outcome.fileno(), home=home)
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(order).encode("ascii") + b"\n")
            self._process.stdin.flush()

    def poll(self) -> Status:
        code = self._process.poll()
        timesteps, return_mean = live_progress(self._run)
        return Status(timesteps, code is not None, None if code is None else self._failure(code), False, return_mean)

    def interrupt(self) -> None:
        if not self._interrupted:
            self._interrupted = True
            self._process.terminate()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._outcome.close()
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()

    def _failure(self, code: int) -> Optional[str]:
        """A trial that ends in good order writes its outcome. With none, the exit code says nothing: even 0 fails."""
        if self._interrupted and code in (-signal.SIGTERM, 128 + signal.SIGTERM):
            return None
        self._outcome.seek(0)
        with contextlib.suppress(ValueError):
            return json.load(self._outcome)["failure"]
        if code < 0 or code > 128:
            return f"Its process was ended by signal {abs(code) % 128}."
        return f"Its process exited with code {code} before the run's end. An env that calls exit does that."
