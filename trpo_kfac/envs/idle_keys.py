"""Finds the keys that a user has set and that can't change this run, so that none is accepted in silence."""

from typing import Dict, Iterable, Iterator, Optional

from trpo_kfac.config.algorithms import ALGORITHMS
from trpo_kfac.config.schema import Config
from trpo_kfac.envs.backends.envpool_backend import own_time_limit
from trpo_kfac.envs.factory import kind_of, runs_on_envpool
from trpo_kfac.envs.games.arguments import in_envpools_terms
from trpo_kfac.envs.games.quirks import ignored_arguments
from trpo_kfac.envs.key_needs import NEEDS, Facts
from trpo_kfac.envs.spaces import Spaces


def idle_keys(config: Config, names: Iterable[str], spaces: Optional[Spaces]) -> Dict[str, str]:
    """Of the keys in `names`, those that have no effect, each with what it needs."""
    facts, idle = Facts(config, spaces), {}
    for name in names:
        is_read_by_own_algorithm = config.algo not in ALGORITHMS and name.startswith(("kfac.", "policy.row_kl_ratio"))
        for keys, needs, holds in NEEDS:
            if name in keys and name not in idle and not is_read_by_own_algorithm and not holds(facts):
                idle[name] = needs
    return idle


def idle_warnings(config: Config, names: Iterable[str], spaces: Optional[Spaces]) -> Iterator[str]:
    env = config.env
    for name, needs in idle_keys(config, names, spaces).items():
        yield f"warning: {name} has no effect on this run. It needs {needs}."
    if (env.kwargs or env.max_episode_steps) and runs_on_envpool(env):
        for name in ignored_arguments(env.id, env.kwargs):
            yield f"warning: env.kwargs.{name} has no effect on this run: envpool's {env.id} takes it and ignores it."
        if kind_of(env) == "procgen":
            limit = own_time_limit(in_envpools_terms(env).id)
            if (env.max_episode_steps or env.kwargs.get("max_episode_steps") or 0) > limit:
                yield f"warning: env.max_episode_steps has no effect on this run: the game ends at step {limit:,}."
