"""The trainer's side of a tracker. That one runs in a process of its own, so it can't stop or slow the training."""

import contextlib
import importlib.util
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any, Dict, Mapping, Optional

from trpo_kfac.config.code.stored_paths import home_of
from trpo_kfac.config.load import PROVENANCE, flatten
from trpo_kfac.messages import InputError, how_to_install, say
from trpo_kfac.storage import folder, trial_records
from trpo_kfac.storage.logs.table_readers import read_progress
from trpo_kfac.training.tracking.state import read_state
from trpo_kfac.training.tracking.withholding import without_secrets

LOG = "tracker.log"
LONGEST_WAIT_SECONDS = 30.0  # once the run has ended, for the tracker's next sign of progress


def require_tracker(kind: str) -> None:
    if kind != "none" and importlib.util.find_spec(kind) is None:
        raise InputError(f"tracker={kind} needs that package. {how_to_install(kind)}")


class Feed:
    """Starts the tracker's process, and sends it the config, the rows that the log has already, and each new row."""

    def __init__(self, run: Path, kind: str) -> None:
        self._run = run
        self._kind = kind
        self._has_warned = False
        self._messages: "queue.Queue[Optional[Mapping[str, Any]]]" = queue.Queue()
        command = [sys.executable, "-m", "trpo_kfac.training.tracking.sender", kind, str(run.resolve())]
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with (run / LOG).open("ab") as log:  # a session of its own keeps Ctrl-C from it
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=variables, start_new_session=True
            )
        threading.Thread(target=self._write, daemon=True).start()
        for message in [_header(run), *read_progress(run)]:
            self._messages.put(message)

    def add(self, row: Mapping[str, float]) -> None:
        """Queues a row. One with the steps of the row before takes that row's place."""
        if self._process.poll() is None:
            self._messages.put({name: float(value) for name, value in row.items()})
        else:
            self._warn("has failed")

    def close(self, has_failed: bool) -> None:
        self._messages.put({"has_failed": has_failed})
        self._messages.put(None)
        try:
            if self._wait_while_it_sends():
                self._warn("has failed")
        except subprocess.TimeoutExpired:
            self._warn(f"has not finished in {LONGEST_WAIT_SECONDS:g} s after its last row, and is stopped")
        finally:
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()

    def _wait_while_it_sends(self) -> int:
        """Waits for the process for as long as it makes progress, and returns its exit code."""
        while True:
            before = read_state(self._run)
            try:
                return self._process.wait(LONGEST_WAIT_SECONDS)
            except subprocess.TimeoutExpired:
                if read_state(self._run) == before:
                    raise

    def _write(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            for message in iter(self._messages.get, None):
                pipe.write(json.dumps(message).encode() + b"\n")
                pipe.flush()

    def _warn(self, what: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            say(f"warning: the tracker {self._kind} {what}; see {self._run / LOG}. The run's own logs are whole.")


def _header(run: Path) -> Dict[str, Any]:
    """The first message: the run's names, and its config from run.json, where paths are relative, without secrets."""
    path = run.resolve()
    stored = flatten(folder.read_record(run)["config"])
    settings = {name: value for name, value in stored if name not in ("python_path", PROVENANCE)}
    config = without_secrets(settings)
    header = {"config": config, "name": path.name, "group": None, "home": home_of(run)}
    record = trial_records.read_record(run)
    if record:
        header["group"] = path.parents[1].name
        secret = tuple(name for name, value in settings.items() if config[name] != value)
        if not any(name.startswith(secret) for name in record.swept):  # the folder's name has the swept values
            header["name"] = f"{path.parent.name}/{path.name}"
    return header
