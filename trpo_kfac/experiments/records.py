"""A sweep's folder: beside each trial's run lie its record, `<run>.trial.json`, and its messages, `<run>.log`."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence, Set

from trpo_kfac.config.changes import changes
from trpo_kfac.config.schema import CONFIG_VERSION, Config
from trpo_kfac.errors import InputError
from trpo_kfac.experiments.grid import Trial, identity
from trpo_kfac.rundir.atomic import PARTIAL_SUFFIX, write_text
from trpo_kfac.rundir.folder import LOCK

RECORD_VERSION = 1
SUFFIX = ".trial.json"


class Record(NamedTuple):
    trial: Trial
    failure: Optional[str]  # why its latest attempt failed


def log_path(run: Path) -> Path:
    return run.with_name(run.name + ".log")


def write_record(out: Path, trial: Trial, failure: Optional[str] = None) -> None:
    path = out / (trial.name + SUFFIX)
    path.parent.mkdir(exist_ok=True)
    settings = {"version": CONFIG_VERSION, **trial.settings}
    document = {"version": RECORD_VERSION, "settings": settings, "swept": trial.swept, "failure": failure}
    write_text(path, json.dumps(document, indent=2) + "\n")


def read_record(run: Path) -> Optional[Record]:
    """None for a run that is no trial."""
    path = run.parent / (run.name + SUFFIX)
    if not os.path.isfile(path):
        return None
    try:
        document = json.loads(path.read_bytes())
        if document["version"] <= RECORD_VERSION:
            settings = {"version": 1, **document["settings"]}  # the first release left it out
            trial = Trial(f"{run.parent.name}/{run.name}", settings, list(document["swept"]))
            return Record(trial, document["failure"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Remove it, and run the sweep's command again to rewrite it.") from None
    raise InputError(f"{path} has format version {document['version']}, which this release can't read. Upgrade.")


def run_of(record_path: Path) -> Path:
    return record_path.with_name(record_path.name[: -len(SUFFIX)])


def require_usable(out: Path) -> None:
    if os.path.isfile(out):
        raise InputError(f"{out} is a file. --out takes a new or empty folder, or that of an earlier sweep.")
    if os.path.isdir(out) and not any(out.glob(f"*/*{SUFFIX}")):
        files = (name for _, _, names in os.walk(out) for name in names)
        if any(name != LOCK and not name.endswith(PARTIAL_SUFFIX) for name in files):
            raise InputError(f"{out} is not empty, and holds no sweep. Choose a new or empty --out.")


def settled(out: Path, trials: Sequence[Trial]) -> List[Trial]:
    """The trials, under the names that an earlier sweep into `out` gave those with the same settings."""
    records = filter(None, (read_record(run_of(path)) for path in sorted(out.glob(f"*/*{SUFFIX}"))))
    configs: Dict[str, Config] = {record.trial.name: record.trial.config for record in records}
    names = {identity(config): name for name, config in configs.items()}
    methods = {_method(config) for config in configs.values()}
    result = []
    for trial in (_in_its_version(trial, methods) for trial in trials):
        config = trial.config
        key = identity(config)
        if key not in names and trial.name in configs:
            differences = "; ".join(map(str, changes(configs[trial.name], config)))
            raise InputError(
                f"{out / trial.name} is taken by a run with other settings ({differences}). Choose another --out, "
                "or list the old and the new value as key=old,new."
            )
        result.append(trial._replace(name=names.setdefault(key, trial.name)))
        configs[result[-1].name] = config
    return result


def _method(config: Config) -> str:
    return identity(dataclasses.replace(config, seed=0))


def _in_its_version(trial: Trial, methods: Set[str]) -> Trial:
    """A sweep that an older release began goes on under that release's defaults, in its new seeds too."""
    for version in range(CONFIG_VERSION, 0, -1) if methods else ():
        older = trial._replace(settings={"version": version, **trial.settings})
        if _method(older.config) in methods:
            return trial if version == CONFIG_VERSION else older
    return trial


def reached_its_end(config: Config, last_row: Dict[str, float]) -> bool:
    target = config.eval.target_return
    reached_target = target is not None and last_row.get("eval_return_mean", float("nan")) >= target
    return reached_target or last_row.get("timesteps", 0) >= config.steps
