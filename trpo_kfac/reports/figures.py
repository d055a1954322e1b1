"""A report's figures: a panel for each task, a colour for each method."""

import math
import re
import textwrap
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Sequence, Tuple

import numpy as np

from trpo_kfac.messages.quiet import silenced
from trpo_kfac.reports.curves import aggregate, held, series
from trpo_kfac.reports.groups import Group
from trpo_kfac.reports.runs import FINISHED
from trpo_kfac.rundir.fonts import fit_fonts, has_other_fonts
from trpo_kfac.rundir.tables import is_users_column

# Okabe and Ito's colours, which stay apart under colour blindness, and then three more.
_COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#7F7F7F",
    "#8C564B",
    "#5D3A9B",
)
_MARKERS = ("", "o", "s", "^", "D", "v")  # once the colours are used up
_STYLE = {"font.size": 9, "pdf.fonttype": 42, "axes.spines.top": False, "axes.spines.right": False}
_PANEL_INCHES = (3.2, 2.5)
LEAST_SEEDS_FOR_A_BAND = 3  # that of two seeds is about thirteen times as wide as the gap between them
_TITLE_WIDTH = 40
MOST_OWN_COLUMNS = 24


class Plot(NamedTuple):
    stem: str
    title: str
    x: str
    y: str
    y_label: str


_RETURN_LABELS = {"return_mean": "Training return", "eval_return_mean": "Evaluation return"}


def plots_for(groups: Sequence[Group], score: str) -> List[Plot]:
    names = dict.fromkeys(name for group in groups for run in group.runs for name in run.columns)
    own = list(filter(is_users_column, names))[:MOST_OWN_COLUMNS]
    return [
        Plot("return_by_steps", "Return against steps", "timesteps", score, _RETURN_LABELS[score]),
        Plot("return_by_time", "Return against wall-clock time", "elapsed", score, _RETURN_LABELS[score]),
        Plot("explained_variance", "Explained variance", "timesteps", "explained_variance", "Explained variance"),
        Plot("kl", "KL of an update", "timesteps", "kl", "KL(old || new)"),
        *(Plot(_stem(number, name), name, "timesteps", name, _literal(name)) for number, name in enumerate(own, 1)),
    ]


def _stem(number: int, column: str) -> str:
    """The number keeps apart names that differ only in letter case, or in what a file's name can't hold."""
    return f"column_{number}_{re.sub('[^A-Za-z0-9]+', '_', column)[:40].strip('_')}"


def draw_all(groups: Sequence[Group], out: Path, score: str) -> Tuple[List[Plot], List[str]]:
    """Write each plot that has any data as PNG and PDF. Returns those, and the labels that no font can draw."""
    methods = list(dict.fromkeys(sorted(group.method for group in groups)))
    styles = {
        method: {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index // len(_COLOURS) % len(_MARKERS)]}
        for index, method in enumerate(methods)
    }
    drawn, undrawable = [], set()
    with silenced():
        import matplotlib

        for plot in plots_for(groups, score):
            shown = [group for group in groups if any(len(series(run, plot.x, plot.y)[0]) for run in group.runs)]
            if shown:
                with matplotlib.rc_context(_STYLE):
                    figure = _figure(plot, shown, styles)
                    undrawable.update(fit_fonts(figure))
                    if has_other_fonts(figure):  # Matplotlib can embed most of those only as outlines
                        matplotlib.rcParams["pdf.fonttype"] = 3
                    figure.savefig(out / f"{plot.stem}.png", dpi=200, bbox_inches="tight")
                    figure.savefig(out / f"{plot.stem}.pdf", bbox_inches="tight", metadata={"CreationDate": None})
                drawn.append(plot)
    return drawn, sorted(undrawable)


def _figure(plot: Plot, groups: Sequence[Group], styles: Dict[str, Dict[str, str]]) -> Any:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    tasks = list(dict.fromkeys(group.task for group in groups))
    columns = 2 if len(tasks) == 4 else min(len(tasks), 3 if len(tasks) < 7 else 4)
    rows, scale = math.ceil(len(tasks) / columns), 1.5 if len(tasks) == 1 else 1
    size = scale * _PANEL_INCHES[0] * columns, scale * _PANEL_INCHES[1] * rows
    figure = Figure(figsize=size, constrained_layout=True)
    for index, task in enumerate(tasks):
        axes = figure.add_subplot(rows, columns, index + 1, title=_literal(textwrap.fill(task, _TITLE_WIDTH)))
        _panel(axes, plot, [group for group in groups if group.task == task], styles)
        axes.set_ylabel("" if index % columns else plot.y_label)
    methods = sorted({group.method for group in groups})
    handles, labels = [Line2D([], [], **styles[method]) for method in methods], [f" {_literal(m)}" for m in methods]
    if any(run.state != FINISHED for group in groups for run in group.runs):
        handles.append(Line2D([], [], color="grey", linestyle=":", marker="x"))
        labels.append(" a seed that failed or is unfinished")
    across = max(1, min(len(labels), int(size[0] * 13 // (max(map(len, labels)) + 7))))
    figure.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncol=across, frameon=False)
    return figure


def _panel(axes: Any, plot: Plot, groups: Sequence[Group], styles: Dict[str, Dict[str, str]]) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    for group in groups:
        style, each = styles[group.method], [series(run, plot.x, plot.y) for run in group.runs]
        curve = aggregate(held(each, [run.state == FINISHED for run in group.runs]) if plot.x == "elapsed" else each)
        marks: Dict[str, Any] = {"markevery": 20, "markersize": 4} if curve.x.size > 1 else {"marker": "o"}
        whole = np.where(curve.seeds == sum(len(xs) > 0 for xs, _ in each), curve.mean, np.nan)
        axes.plot(curve.x, curve.mean, color=style["color"], linewidth=0.8, linestyle="--")
        axes.plot(curve.x, whole, linewidth=1.4, **{**style, **marks})
        banded = curve.seeds >= LEAST_SEEDS_FOR_A_BAND
        axes.fill_between(curve.x, curve.low, curve.high, where=banded, color=style["color"], alpha=0.18, linewidth=0)
        for run, (xs, ys) in zip(group.runs, each):
            if run.state != FINISHED and len(xs):
                axes.plot(xs, ys, color=style["color"], linewidth=0.8, linestyle=":", marker="x", markevery=[-1])
    axes.set_xlabel("Env steps" if plot.x == "timesteps" else "Seconds of training")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    if plot.x == "timesteps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if plot.y == "explained_variance":
        axes.set_ylim(max(-1.0, axes.get_ylim()[0]), 1.05)
    axes.grid(alpha=0.25, linewidth=0.5)


def _literal(text: str) -> str:
    """Between dollars, Matplotlib would read mathematics."""
    return text.replace("$", r"\$")
