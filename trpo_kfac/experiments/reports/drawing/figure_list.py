"""Which figures a report has, and what each is called."""

import re
from typing import List, NamedTuple, Sequence

import numpy as np

from trpo_kfac.experiments.reports.drawing.look import Look
from trpo_kfac.experiments.reports.groups import Group
from trpo_kfac.messages import InputError, nearest
from trpo_kfac.storage.logs.table_readers import is_users_column

MOST_OWN_COLUMNS = 24
_LABELS = {
    "timesteps": "Env steps",
    "elapsed": "Seconds of training",
    "return_mean": "Training return",
    "eval_return_mean": "Evaluation return",
    "length_mean": "Episode length",
    "entropy": "Entropy",
    "explained_variance": "Explained variance",
    "kl": "KL(old || new)",
}
_AXES = {"timesteps": ("steps", "steps"), "elapsed": ("time", "wall-clock time")}  # in a file's name, and in a title


class Plot(NamedTuple):
    stem: str
    title: str
    x: str
    y: str
    x_label: str
    y_label: str


def plots_for(groups: Sequence[Group], score: str, look: Look) -> List[Plot]:
    labels = {**_LABELS, **dict(look.label)}
    runs = [run for group in groups for run in group.runs]
    logged = list(dict.fromkeys(name for run in runs for name, each in run.columns.items() if np.isfinite(each).any()))

    def plot(stem: str, title: str, x: str, y: str) -> Plot:
        return Plot(stem, title, x, y, labels[x], labels.get(y, y))

    plots = [plot(f"return_by_{short}", f"Return against {long}", x, score) for x, (short, long) in _AXES.items()]
    plots += [plot("explained_variance", "Explained variance", "timesteps", "explained_variance")]
    plots += [plot("kl", "KL of an update", "timesteps", "kl")]
    for name in dict.fromkeys(look.plot):
        if name not in logged:
            advice = "Train with eval.every." if name.startswith("eval_") else nearest(name, logged)
            raise InputError(f"--plot names '{name}', and no run has logged a number in such a column. {advice}")
        stem = _safe(name) or "column"
        while any(each.stem.lower() == f"{stem}_by_steps".lower() for each in plots):
            stem += "_"
        for x, (short, long) in _AXES.items():
            plots.append(plot(f"{stem}_by_{short}", f"{labels.get(name, name)} against {long}", x, name))
    own = [name for name in logged if is_users_column(name) and name not in look.plot][:MOST_OWN_COLUMNS]
    # The number keeps apart names that differ only in letter case, or in what a file's name can't hold.
    return plots + [plot(f"column_{n}_{_safe(name)}", name, "timesteps", name) for n, name in enumerate(own, 1)]


def _safe(column: str) -> str:
    return re.sub("[^A-Za-z0-9]+", "_", column)[:40].strip("_")
