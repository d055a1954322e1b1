"""Sorts runs into groups, the seeds of one method on one task, and names the methods."""

import json
from typing import Any, Dict, List, NamedTuple, Sequence, Tuple

import numpy as np

from trpo_kfac.config.identity import MACHINE_KEYS
from trpo_kfac.config.loading import KEYS
from trpo_kfac.reports.runs import Run

# What doesn't change the method. A sweep over one of these keys compares its values all the same.
_INCIDENTAL = (
    "version",
    *MACHINE_KEYS,
    "python_path",
    "env.backend",
    "env.workers",
    "env.info_keys",
    "eval.",
    "record.",
    "checkpoint.",
    "limits.",
)


class Group(NamedTuple):
    task: str
    method: str
    runs: List[Run]

    def scores(self, column: str) -> np.ndarray:
        """The last value of each run that has one, whether it finished or not."""
        values = np.array([run.last(column) for run in self.runs])
        return values[np.isfinite(values)]


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def method_settings(run: Run, swept: Sequence[str]) -> Dict[str, str]:
    def counts(name: str) -> bool:
        return name not in ("seed", "env.id") and (name in swept or not name.startswith(_INCIDENTAL))

    return {name: setting_text(value) for name, value in run.settings.items() if counts(name)}


def swept_keys(runs: Sequence[Run]) -> List[str]:
    """As the schema names them: `env.kwargs` for `env.kwargs.g`."""
    swept = {f"{name}." for run in runs for name in run.swept}
    return [key for key in KEYS if any(name.startswith(f"{key}.") for name in swept)]


def grouped(runs: Sequence[Run]) -> List[Group]:
    """By task and then method."""
    swept, labels = swept_keys(runs), {}
    for family in {run.family for run in runs if run.settings}:
        members = [run for run in runs if run.settings and run.family == family]
        settings = [method_settings(run, swept) for run in members]
        keys = _telling_keys([run.task for run in members], settings, swept)
        for run, own in zip(members, settings):
            labels[run.path] = " ".join([family, *(f"{key}={own.get(key)}" for key in keys)])
    groups: Dict[Tuple[str, str], List[Run]] = {}
    for run in sorted(runs, key=lambda run: (run.seed or 0, run.name)):
        groups.setdefault((run.task, labels.get(run.path, f"{run.family} (monitor.csv)")), []).append(run)
    return [Group(task, method, groups[task, method]) for task, method in sorted(groups)]


def _telling_keys(tasks: Sequence[str], settings: Sequence[Dict[str, str]], swept: Sequence[str]) -> List[str]:
    """Enough keys to tell apart the methods on each task. One that only follows from an earlier one is left out."""
    keys: List[str] = []
    cells: List[Tuple[Any, ...]] = [(task,) for task in tasks]
    for key in [*swept, *KEYS]:
        finer = [(*cell, own.get(key)) for cell, own in zip(cells, settings)]
        if len(set(finer)) > len(set(cells)):
            keys, cells = [*keys, key], finer
    return keys
