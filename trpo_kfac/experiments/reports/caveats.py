"""What a reader must know before trusting a report's figures. It is printed, and stands on the page."""

from typing import Iterator, Sequence

import numpy as np

from trpo_kfac.envs.python.single import UNNAMED_FACTORY
from trpo_kfac.experiments.reports.curves import series
from trpo_kfac.experiments.reports.groups import Group
from trpo_kfac.experiments.reports.runs import FINISHED, Run

SHORT_SHARE = 0.9  # of the longest seed's steps


def caveats(groups: Sequence[Group], is_evaluated: bool = False) -> Iterator[str]:
    for group in groups:
        longest = max(group.scores("timesteps"), default=0)
        for run in group.runs:
            if is_evaluated:
                yield from _about_its_evaluation(run)
            steps = np.nan_to_num(run.last("timesteps"))
            if run.state == FINISHED and steps < SHORT_SHARE * longest:
                yield f"{run.name} ends at {steps:,.0f} steps, and another seed at {longest:,.0f}. It counts as it is."
        yield from (f"{run.name}: {caveat}." for run in group.runs for caveat in run.caveats)
        seeds = [run.seed for run in group.runs if run.seed is not None]
        if len(set(seeds)) < len(seeds):
            yield f"{group.method} on {group.task} has a seed twice, so its intervals are too narrow."
    for task in dict.fromkeys(group.task for group in groups):
        runs = [run for group in groups if group.task == task for run in group.runs]
        ours = [run.config for run in runs if run.config]
        if len(ours) > 1 and ours[0].env.id == UNNAMED_FACTORY:
            yield f"The runs on {task} got their envs from Python, unnamed, so nothing shows that these are one task."
        if len({digest for run in runs for digest in run.env_digests}) > 1:
            yield f"The file that defines {task} was not the same for all its runs. They are compared as one task."


def _about_its_evaluation(run: Run) -> Iterator[str]:
    steps, _ = series(run, "timesteps", "eval_return_mean")
    if len(steps) and steps[-1] < run.last("timesteps"):
        yield f"{run.name} was last evaluated at {steps[-1]:,.0f} of its {run.last('timesteps'):,.0f} steps."
    if run.last("eval_capped") > 0:
        yield f"{run.name}: eval.max_steps cut {run.last('eval_capped'):.0f} episodes of its last evaluation short."
