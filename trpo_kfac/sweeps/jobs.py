"""A trial that is under way, and how it runs on this machine."""

import abc
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict, NamedTuple, Optional

from trpo_kfac.messages.errors import gist
from trpo_kfac.rundir.tables import last_timesteps
from trpo_kfac.rundir.trial_records import log_path

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_LOG_TAIL = 20_000


class Status(NamedTuple):
    timesteps: int
    ended: bool = False
    failure: Optional[str] = None
    lost: bool = False  # with its node, through no fault of its own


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

    def __init__(self, run: Path, settings: Dict[str, Any], threads: int, scratch: Optional[str] = None) -> None:
        """`scratch` is a folder to remove if this process dies first."""
        self._run, self._interrupted = run, False
        environment = {**os.environ, **dict.fromkeys(_THREAD_VARIABLES, str(threads))}
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        with log_path(run).open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-m", "trpo_kfac.sweeps.trial"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,  # or Ctrl-C would reach it twice
            )
        order = {"run": str(run), "settings": settings, "threads": threads, "scratch": scratch}
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(order).encode("ascii") + b"\n")
            self._process.stdin.flush()

    def poll(self) -> Status:
        code = self._process.poll()
        stopped = self._interrupted and code in (-signal.SIGTERM, 128 + signal.SIGTERM)
        failure = self._failure(code) if code and not stopped else None
        return Status(last_timesteps(self._run), code is not None, failure)

    def interrupt(self) -> None:
        if not self._interrupted:
            self._interrupted = True
            self._process.terminate()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()

    def _failure(self, code: int) -> str:
        if code < 0 or code > 128:
            return f"Its process was ended by signal {abs(code) % 128}."
        with log_path(self._run).open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - _LOG_TAIL))
            text = log.read().decode("utf-8", "replace")
        *before, message = re.split(r"(?m)^error: ", text)
        lines = [line for line in message.strip().splitlines() if "To go on: " not in line]
        return gist("\n".join(lines if before else lines[-1:])) or f"Its process exited with code {code}."
