"""Scores final policies by their share of the way from random play to a task's reference policy."""

from typing import List, Sequence

import numpy as np

from trpo_kfac.experiments.reports.across_tasks.references import Reference
from trpo_kfac.experiments.reports.groups import Group
from trpo_kfac.experiments.reports.runs import FINISHED, Run
from trpo_kfac.experiments.reports.tables import Figure, Table, figure
from trpo_kfac.experiments.suites.suite import Suite
from trpo_kfac.storage.logs.columns import WINDOW

NOTE = (
    "Random play has a share of 0, and the reference policy 1. Share is the mean over the finished seeds. Error is "
    "the largest standard error of one seed's share, from its evaluation's episodes. Largest fall is the furthest "
    f"that any seed's mean over {WINDOW} training episodes fell below its earlier best, as a share of the way."
)
_HEADER = ("Task", "Method", "Share", "Worst seed", "Error", "Heuristic", "Largest fall", "Seeds")
_RETURN = "eval_return_mean"


def shares_table(suite: Suite, groups: Sequence[Group]) -> Table:
    """A row for each method on each task that has a heuristic."""
    rows = []
    for group in groups:
        task = suite.tasks.get(group.runs[0].task, {})
        if "heuristic" in task:
            rows.append(_row(group, Reference(task["random"], task["reference"]), task["heuristic"]))
    return Table(_HEADER, rows)


def _row(group: Group, scale: Reference, heuristic: float) -> List[str]:
    finished = [run for run in group.scored(_RETURN) if run.state == FINISHED]
    shares = scale.normalised(np.array([run.last(_RETURN) for run in finished] or [np.nan]))
    error = max((_standard_error(run) for run in finished), default=np.nan)
    fall = max(_largest_fall(run) for run in group.runs)
    way = scale.reference - scale.random
    numbers = shares.mean(), shares.min(), error / way, (heuristic - scale.random) / way, fall / way
    seeds = Figure(f"{len(finished)} of {len(group.runs)}")
    return [group.task, group.method, *(figure(number, 3) for number in numbers), seeds]


def _standard_error(run: Run) -> float:
    episodes = run.last("eval_episodes")
    return run.last("eval_return_std") / np.sqrt(episodes - 1) if episodes > 1 else np.nan


def _largest_fall(run: Run) -> float:
    returns = run.columns["return_mean"]
    returns = returns[np.isfinite(returns)]
    return float((np.maximum.accumulate(returns) - returns).max(initial=0.0))
