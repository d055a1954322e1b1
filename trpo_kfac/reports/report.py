"""From runs to a folder of figures, tables and one page."""

import itertools
import os
from pathlib import Path
from typing import List, NamedTuple, Sequence

import numpy as np

from trpo_kfac.messages.errors import InputError
from trpo_kfac.messages.notes import say
from trpo_kfac.reports import page, summaries
from trpo_kfac.reports.curves import TRAILING_SHARE
from trpo_kfac.reports.figures import draw_all
from trpo_kfac.reports.groups import Group, grouped
from trpo_kfac.reports.runs import FINISHED, Run
from trpo_kfac.reports.statistics import RESAMPLES
from trpo_kfac.reports.tables import Table
from trpo_kfac.rundir.outputs import new_outputs
from trpo_kfac.training.tally import WINDOW

PAGE = "report.html"
SCORES = {"training": "return_mean", "evaluation": "eval_return_mean"}
_SCORE_NOTES = {
    "training": f"A seed's score is its mean raw return over its last {WINDOW} training episodes.",
    "evaluation": "A seed's score is the mean raw return of its last evaluation, with deterministic actions.",
}
_RESULTS_NOTE = (
    "IQM is the mean of the middle half of the seeds; below four seeds it is the mean. The interval is the mean's, by "
    f"percentile bootstrap over seeds ({RESAMPLES:,} resamples); with few seeds it is too narrow. A failed or "
    "unfinished seed counts with its last score, if it has one. Steps and minutes are means over the seeds."
)
_COMPARISONS_NOTE = (
    "The probability that a seed of the method scores above a seed of the other, with ties counting half. For all "
    "tasks, it is the mean over those that both ran. Intervals resample the seeds within each task."
)
_BANDS = (
    "Lines are means over seeds, and bands their 95 % bootstrap intervals. A line is dashed where only some of the "
    "seeds have data. No run is extended past its last step."
    " Against time, a finished seed keeps its final value."
)
_RETURN_NOTE = f"Each seed's curve is its mean return over its last {WINDOW} training episodes. {_BANDS}"
_OTHER_NOTE = f"Each seed's curve is a trailing mean over {TRAILING_SHARE:.0%} of its iterations. {_BANDS}"


class Section(NamedTuple):
    stem: str
    title: str
    note: str
    table: Table


def free_folder(parent: Path) -> Path:
    """`report`, or if that is taken, `report_2` and so on."""
    paths = (parent / ("report" if number == 1 else f"report_{number}") for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def require_unused(out: Path) -> None:
    if os.path.lexists(out) and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder, and nothing in it will be overwritten. Choose another --out.")


def write_report(runs: Sequence[Run], out: Path, title: str, score: str, extra: Sequence[Section] = ()) -> Table:
    """Returns the table of final returns. `extra` sections follow it."""
    require_unused(out)
    groups = grouped(runs)
    _check(groups, score)
    results = [summaries.result_of(group, SCORES[score]) for group in groups]
    found = summaries.comparisons(groups, SCORES[score])
    sections = [
        Section("results", "Final returns", f"{_SCORE_NOTES[score]} {_RESULTS_NOTE}", summaries.results_table(results)),
        *extra,
        Section("comparisons", "Which method is better", _COMPARISONS_NOTE, summaries.comparisons_table(found)),
    ]
    numbers = {
        **{section.stem: section.table for section in extra},
        "results": Table(summaries.Result._fields, results),
        "comparisons": Table(summaries.Comparison._fields, found),
        "runs": summaries.runs_table(groups),
    }
    with new_outputs([out.absolute()], over_empty_folders=True) as staging:
        folder = staging / out.absolute().name
        folder.mkdir()
        for stem, table in numbers.items():
            _write(folder / f"{stem}.csv", table.as_csv())
        for stem, _, note, table in sections:
            _write(folder / f"{stem}.md", f"{table.as_markdown()}\n{note}\n")
            _write(folder / f"{stem}.tex", f"% {note}\n% Needs \\usepackage{{booktabs}}.\n{table.as_latex()}")
        _write(folder / PAGE, page.page(title, _page_sections(groups, sections, folder)))
    return sections[0].table


def _page_sections(groups: Sequence[Group], sections: Sequence[Section], folder: Path) -> List[str]:
    def shown(tables: Sequence[Section]) -> List[str]:
        return [page.section(title, note, table.as_html()) for _, title, note, table in tables if table.rows]

    troubled = Section("", "Seeds that failed or are unfinished", "", summaries.troubled_table(groups))
    settings = Section("", "Settings that differ", "", summaries.settings_table(groups))
    plots = [
        page.section(
            plot.title,
            _RETURN_NOTE if plot.y == "return_mean" else _OTHER_NOTE,
            page.picture(folder / f"{plot.stem}.png", plot.title),
        )
        for plot in draw_all(groups, folder)
    ]
    videos = page.videos([run for group in groups for run in group.runs])
    return [*shown([sections[0], troubled]), *plots, *shown([*sections[1:], settings]), *videos]


def _check(groups: Sequence[Group], score: str) -> None:
    for group in groups:
        unevaluated = [run for run in group.runs if run.state == FINISHED and np.isnan(run.last(SCORES[score]))]
        if score == "evaluation" and unevaluated:
            raise InputError(
                f"{unevaluated[0].name} has no evaluation. Use --score training, or train with eval.every."
            )
        seeds = [run.seed for run in group.runs if run.seed is not None]
        if len(set(seeds)) < len(seeds):
            say(f"warning: {group.method} on {group.task} has a seed twice, so its intervals are too narrow.")


def _write(path: Path, text: str) -> None:
    path.write_bytes(text.encode("utf-8", "replace"))
