"""The lines at a run's start: how it reads the task, and how it will learn."""

from typing import TYPE_CHECKING

from trpo_kfac.config.schema import Config
from trpo_kfac.envs.spaces.space import Path, Space, Spaces

if TYPE_CHECKING:
    from trpo_kfac.algorithms.learner import Description

MOST_PARTS = 6
_REWARD_SCALES = {
    "return": "divided by the return's running standard deviation",
    "reward": "divided by their running standard deviation",
    "none": "unscaled",
}


def briefing(config: Config, spaces: Spaces, words: "Description") -> str:
    start = f"Gaussian with {words.box_noise}" if spaces.action.kind == "Box" else "each equally likely at first"
    lines = {
        "Sees": _observations(config, spaces.observation),
        "Acts": f"{spaces.action}, {start}",
        "Learns": f"from {words.data}, with gamma {config.gamma:g} and rewards {_REWARD_SCALES[config.rewards.scale]}",
        "Explores": words.exploration,
    }
    return "\n".join(f"  {label + ':':<10}{text}" for label, text in lines.items())


def _observations(config: Config, space: Space) -> str:
    parts = [_part(config, path, leaf) for path, leaf in space.leaves()]
    more = [f"and {len(parts) - MOST_PARTS} more parts"] * (len(parts) > MOST_PARTS)
    past = [f"the latest {config.inputs.stack} observations"] * (config.inputs.stack > 1)
    memory = [f"what its {config.policy.cell.upper()} keeps of the episode"] if config.policy.cell else []
    return "; ".join(parts[:MOST_PARTS] + more + past + memory)


def _part(config: Config, path: Path, leaf: Space) -> str:
    name = "".join(f"[{key!r}]" for key in path)
    if leaf.layout:
        reading = " (env.image.layout=flat reads it as numbers)"
    elif leaf.categories:
        reading = ", one-hot"
    else:
        reading = ", standardised" if leaf.kind == "Box" and config.inputs.normalize else ", as it is"
    if leaf.kind == "Box" and len(leaf.shape) > 1 and not leaf.layout and config.env.image.layout == "auto":
        reading += " (to read it as an image, set env.image.layout)"
    return f"{name} {leaf}{reading}".lstrip()
