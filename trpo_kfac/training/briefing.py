"""The lines at a run's start: how it reads the task, and how it will learn."""

from typing import List

import numpy as np

from trpo_kfac.config.schema import Config
from trpo_kfac.envs.actions import ActionCodec
from trpo_kfac.envs.spaces import Path, Space, Spaces

MOST_PARTS = 6
_REWARD_SCALES = {
    "return": "divided by the return's running deviation",
    "reward": "divided by their running deviation",
    "none": "unscaled",
}


def briefing(config: Config, spaces: Spaces) -> str:
    lines = {
        "Sees": _observations(config, spaces.observation),
        "Acts": _actions(config, spaces.action),
        "Learns": _learning(config),
        "Explores": _exploration(config),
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


def _actions(config: Config, space: Space) -> str:
    if space.kind != "Box":
        return f"{space}, each equally likely at first"
    if config.replays:
        is_squashed = ActionCodec(space, config.policy.rescale_actions).is_rescaled
        form = "squashed by tanh" + " where it is rescaled to bounds" * (not is_squashed.all())
        return f"{space}, with Gaussian noise that depends on the state, {form}"
    deviations = np.exp(config.policy.log_std) * ActionCodec(space, config.policy.rescale_actions).radius
    low, high = (f"{deviation:.2g}" for deviation in (deviations.min(), deviations.max()))
    return f"{space}, with Gaussian noise of {low if low == high else f'{low} to {high}'} at first"


def _learning(config: Config) -> str:
    source = f"batches of {config.env.num_envs} x {config.rollout.steps} steps"
    if config.replays:
        updates = f"{config.sac.updates_per_step:g} update{'s' * (config.sac.updates_per_step != 1)}"
        source = f"a pool of the last {config.replay.size:,} steps, by {updates} a step"
    return f"from {source}, with gamma {config.gamma:g} and rewards {_REWARD_SCALES[config.rewards.scale]}"


def _exploration(config: Config) -> str:
    if config.replays:
        start = f"uniformly for {config.sac.random_steps:,} steps, and then " * config.starts_afresh
        return f"{start}by the policy's noise, with a target entropy of {config.sac.target_entropy:g} for each element"
    own = config.exploration
    means: List[str] = ["a novelty bonus"] if own.novelty else []
    means += ["an entropy bonus"] if own.entropy else []
    if (own.longest_horizon or 0) * (1 - config.gamma) > 1:
        means.append(f"a horizon of up to {own.longest_horizon:,} steps")
    if not means:
        return "by the policy's own noise"
    listed = " and ".join(filter(None, [", ".join(means[:-1]), means[-1]]))
    return f"with {listed} as the rewards call for it, up to step {own.until * config.steps:,.0f}"
