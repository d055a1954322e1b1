"""All that references and a threshold add to a report."""

import functools
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence

import numpy as np

from trpo_kfac.experiments.reports import page
from trpo_kfac.experiments.reports.across_tasks import summary
from trpo_kfac.experiments.reports.across_tasks.references import References, reference_for
from trpo_kfac.experiments.reports.drawing import across_tasks, figures
from trpo_kfac.experiments.reports.drawing.look import Arranged, Look
from trpo_kfac.experiments.reports.groups import Group
from trpo_kfac.experiments.reports.tables import Section, Table
from trpo_kfac.messages import InputError, nearest

_OVERALL_NOTE = (
    "A task's returns are normalised so that its random score is 0 and its reference 1. IQM is the mean of the middle "
    "half of all runs, with every task weighted alike. Its interval is from a stratified bootstrap, which draws each "
    "task's seeds again; with fewer than about five seeds, it is too narrow."
)
_PROFILE_NOTE = "The share of all runs above each normalised score. Bands are 95 % intervals from the same bootstrap."
_EFFORT_NOTE = (
    "When a seed's {} return first reaches the threshold, as the median over all seeds. It is n/a unless more than "
    "half of them reach it."
)


class Scale(NamedTuple):
    references: Optional[References] = None
    threshold: Optional[float] = None  # with references, a normalised score, and 1 by default


class AcrossTasks:
    """Its `sections` are tables to read, and its `numbers` their CSV files by stem."""

    def __init__(self, arranged: Arranged, curves: Sequence[Group], column: str, scale: Scale, look: Look) -> None:
        """`curves` are the same groups, with the returns that the figures show."""
        self._arranged, self._look = arranged, look
        self.sections: List[Section] = []
        self.numbers: Dict[str, Table] = {}
        references = None if scale.references is None else self._by_task(scale.references)
        scores, self.warnings = (
            ({}, []) if references is None else summary.normalised(arranged.groups, column, references)
        )
        scores = {method: scores[method] for method in arranged.styles if method in scores}
        self._overall, self._profiles = [summary.overall(*each) for each in scores.items()], summary.profiles(scores)
        if scores:
            self.sections.append(
                Section("across_tasks", "Across tasks", _OVERALL_NOTE, summary.overall_table(self._overall))
            )
            self.numbers["across_tasks"] = Table(summary.Overall._fields, self._overall)
            self.numbers["profiles"] = summary.profiles_table(self._profiles)
        if references or scale.threshold is not None:
            has_curves = all(np.isfinite(run.columns.get(column, [])).sum() > 1 for each in curves for run in each.runs)
            column, threshold = (
                column if has_curves else "return_mean",
                1.0 if scale.threshold is None else scale.threshold,
            )
            found = summary.efforts(curves, column, threshold, references)
            note = _EFFORT_NOTE.format("training" if column == "return_mean" else "evaluation")
            self.sections.append(
                Section("threshold", "Steps and time to a threshold", note, summary.efforts_table(found))
            )
            self.numbers["threshold"] = Table(summary.Effort._fields, found)

    def draw(self, folder: Path) -> List[page.Block]:
        styles, blocks = self._arranged.styles, []
        shown = [
            group._replace(runs=[])
            for group in self._arranged.groups
            if group.method in {each.method for each in self._overall}
        ]
        overall = functools.partial(across_tasks.overall_figure, self._overall, styles, self._look)
        profiles = functools.partial(across_tasks.profile_figure, self._profiles, styles, self._look)
        parts = [
            ("across_tasks", "Interquartile means", "", overall),
            ("profiles", "Performance profiles", _PROFILE_NOTE, profiles),
        ]
        for stem, title, note, make in parts if shown else ():
            figures.save(make, folder / stem, shown, styles, self._look)
            blocks.append(page.Block(title, note, picture=folder / f"{stem}.png"))
        return blocks

    def _by_task(self, references: References) -> summary.ByTask:
        """A task is listed by its name in the report, by that name before `--label`, or by its env's."""
        unlabelled, groups = {label: name for name, label in self._look.label}, self._arranged.groups
        names = {each.task: (each.task, unlabelled.get(each.task, ""), each.runs[0].task) for each in groups}
        found = {task: reference_for(references, *own) for task, own in names.items()}
        if not any(found.values()):
            task = groups[0].runs[0].task
            hint = nearest(task.casefold(), references) or "Name them as the report does."
            raise InputError(f"--references lists none of these runs' tasks, such as '{task}'. {hint}")
        return {task: own for task, own in found.items() if own}
