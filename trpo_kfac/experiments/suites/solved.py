"""Which runs solved their task, for suites whose tasks have a mark to reach."""

from typing import List, Sequence

import numpy as np

from trpo_kfac.experiments.reports.groups import Group
from trpo_kfac.experiments.reports.runs import FINISHED, Run
from trpo_kfac.experiments.reports.tables import Figure, Table, decimals_for, figure
from trpo_kfac.experiments.suites.suite import Suite

LOST_SHARE = 0.1
NOTE = (
    "A seed has solved its task if it finished and its final policy reaches the mark. It has lost the task if its "
    "training return once reached the mark, and its final policy is more than a tenth of the way from there back to "
    "a random policy's score."
)


def solved_table(suite: Suite, groups: Sequence[Group], column: str) -> Table:
    rows: List[List[str]] = []
    for group in groups:
        task = suite.tasks.get(group.runs[0].task, {})
        if "solved" in task:
            mark, scores = task["solved"], group.scores(column)
            solved = sum(run.state == FINISHED and run.last(column) >= mark for run in group.runs)
            lost = sum(_has_lost(run, column, mark, task["random"]) for run in group.runs)
            decimals = decimals_for([mark])
            worst = figure(scores.min() if len(scores) else np.nan, decimals)
            counts = Figure(f"{solved} of {len(group.runs)}"), Figure(str(lost))
            rows.append([group.task, group.method, figure(mark, decimals), worst, *counts])
    return Table(["Task", "Method", "Mark", "Worst seed", "Solved", "Lost"], rows)


def _has_lost(run: Run, column: str, mark: float, random: float) -> bool:
    had_solved = (np.nan_to_num(run.columns["return_mean"], nan=-np.inf) >= mark).any()
    return bool(had_solved and run.last(column) < mark - LOST_SHARE * (mark - random))
