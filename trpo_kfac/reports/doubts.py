"""What a reader must know before trusting a report's figures. It is printed, and stands on the page."""

from typing import Iterator, Sequence

from trpo_kfac.envs.single import UNNAMED_FACTORY
from trpo_kfac.reports.groups import Group


def doubts(groups: Sequence[Group]) -> Iterator[str]:
    for group in groups:
        yield from (f"{run.name}: {doubt}." for run in group.runs for doubt in run.doubts)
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
