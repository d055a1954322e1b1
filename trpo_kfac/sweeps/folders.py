"""Fits new trials into a sweep's folder, beside those that it already holds."""

import dataclasses
import os
from pathlib import Path
from typing import Dict, List, Sequence, Set

from trpo_kfac.config.changes import changes
from trpo_kfac.config.schema import CONFIG_VERSION, Config
from trpo_kfac.messages.errors import InputError
from trpo_kfac.rundir.atomic import PARTIAL_SUFFIX
from trpo_kfac.rundir.folder import LOCK
from trpo_kfac.rundir.trial_records import SUFFIX, Trial, read_record, run_of
from trpo_kfac.sweeps.grid import identity


def require_usable(out: Path) -> None:
    if os.path.isfile(out):
        raise InputError(f"{out} is a file. --out takes a new or empty folder, or that of an earlier sweep.")
    if os.path.isdir(out) and not any(out.glob(f"*/*{SUFFIX}")):
        files = (name for _, _, names in os.walk(out) for name in names)
        if any(name != LOCK and not name.endswith(PARTIAL_SUFFIX) for name in files):
            raise InputError(f"{out} is not empty, and holds no sweep. Choose a new or empty --out.")


def with_stored_names(out: Path, trials: Sequence[Trial]) -> List[Trial]:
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
