"""The tracker's process: python -m trpo_kfac.training.tracking.sender KIND RUN. It reads JSON lines from the trainer.

RUN/tracker.json holds each tracker's id for the run, and the last step that it got. So a resume goes on there.
"""

import contextlib
import fcntl
import json
import math
import os
import re
import sys
import time
import uuid
from pathlib import Path
from typing import Any, Dict, Iterator, Optional

from trpo_kfac.storage.atomic import write_text

STATE, STATE_VERSION = "tracker.json", 1
PROJECT = "trpo_kfac"
Row = Dict[str, float]


class Wandb:
    def __init__(self, run: Path, header: Dict[str, Any], known_id: Optional[str]) -> None:
        # Only the config and the columns leave the machine, unless the user has asked for more.
        quiet = {"CONSOLE": "off", "DISABLE_GIT": "true", "DISABLE_CODE": "true", "ERROR_REPORTING": "false"}
        quiet.update(X_DISABLE_META="true", X_DISABLE_STATS="true", X_SAVE_REQUIREMENTS="false", HOST=PROJECT)
        for name, value in {**quiet, "DIR": str(run), "PROJECT": PROJECT, "RUN_GROUP": header["group"]}.items():
            if value:
                os.environ.setdefault(f"WANDB_{name}", value)
        import wandb

        self.id = known_id or uuid.uuid4().hex[:16]
        self._run = wandb.init(id=self.id, resume="allow", name=header["name"])
        self._run.config.update(header["config"], allow_val_change=True)

    def log(self, row: Row, step: int) -> None:
        self._run.log(row, step=step, commit=True)

    def finish(self, has_failed: bool) -> None:
        self._run.finish(exit_code=int(has_failed))


class Mlflow:
    def __init__(self, run: Path, header: Dict[str, Any], known_id: Optional[str]) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow import entities, tracking

        self._entities, self._client = entities, tracking.MlflowClient()
        settings = {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in header["config"].items()
        }
        if known_id:
            self.id, before = known_id, self._client.get_run(known_id).data.params
            self._client.update_run(known_id, "RUNNING")
            for name in (name for name in settings if before.get(name) != settings[name]):  # parameters can't change
                self._client.set_tag(known_id, f"resumed.{name}", settings[name])
            return
        tags = {"mlflow.runName": header["name"], **({"group": header["group"]} if header["group"] else {})}
        experiment = self._experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME") or header["group"] or PROJECT)
        self.id = self._client.create_run(experiment, tags=tags).info.run_id
        self._client.log_batch(self.id, params=[entities.Param(*each) for each in settings.items()])

    def log(self, row: Row, step: int) -> None:
        now = int(1000 * time.time())
        metrics = [
            self._entities.Metric(re.sub(r"[^\w\- ]", "_", name), value, now, step) for name, value in row.items()
        ]
        self._client.log_batch(self.id, metrics=metrics)

    def finish(self, has_failed: bool) -> None:
        self._client.set_terminated(self.id, "FAILED" if has_failed else "FINISHED")

    def _experiment(self, name: str) -> str:
        found = self._client.get_experiment_by_name(name)
        return found.experiment_id if found else self._client.create_experiment(name)


def send(kind: str, run: Path, messages: Iterator[Dict[str, Any]]) -> None:
    """A row waits for the next message, because callbacks and the final evaluation may still add to it."""
    path = run / STATE
    state = json.loads(path.read_bytes()) if path.exists() else {"version": STATE_VERSION}
    if state["version"] > STATE_VERSION:
        sys.exit(f"{path} has format version {state['version']}, and this release reads {STATE_VERSION}.")
    own = state.setdefault(kind, {"id": None, "timesteps": 0})
    header = next(messages)
    # A sweep's runs start one at a time, or two would both set up a new local store.
    folder = os.open(run.parents[1] if header["group"] else run, os.O_RDONLY)
    with contextlib.suppress(OSError):  # a network file system may have no locks
        fcntl.flock(folder, fcntl.LOCK_EX)
    tracker: Any = {"wandb": Wandb, "mlflow": Mlflow}[kind](run, header, own["id"])
    os.close(folder)
    own["id"], waiting = tracker.id, {"timesteps": 0.0}
    write_text(path, json.dumps(state))
    for message in messages:
        if message.get("timesteps") != waiting["timesteps"] > own["timesteps"]:
            own["timesteps"] = step = int(waiting["timesteps"])
            tracker.log({name: value for name, value in waiting.items() if math.isfinite(value)}, step)
            write_text(path, json.dumps(state))
        waiting = message
    tracker.finish(bool(waiting.get("has_failed", True)))  # a trainer that was killed has sent no last word


if __name__ == "__main__":
    send(sys.argv[1], Path(sys.argv[2]), (json.loads(line) for line in sys.stdin if line.endswith("\n")))
