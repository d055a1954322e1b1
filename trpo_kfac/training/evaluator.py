"""Evaluation while training. It shares no env and no random numbers with the learner."""

import math
from typing import TYPE_CHECKING, Dict

from trpo_kfac.envs.seeding import env_seed, generator, global_generators
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.playback.evaluation import play, summarize

if TYPE_CHECKING:
    from trpo_kfac.agents.agent import Agent


def evaluation_columns(agent: "Agent", envs: VectorEnv, iteration: int, is_last: bool) -> Dict[str, float]:
    """Evaluate if it is due. The columns are the same either way, and NaN if not."""
    config, keys = agent.config, agent.config.env.info_keys
    names = ["return_mean", "return_std", "length_mean", "capped", *(f"info_{key}" for key in keys)]
    results = {}
    if is_last or iteration % config.eval.every == 0:
        seed = env_seed(config.seed, "evaluation envs", iteration)
        rng = generator(seed, "playing") if config.eval.sample_actions else None
        with global_generators(seed):
            results = summarize(play(agent, envs, config.eval.episodes, config.eval.max_steps, keys, rng), keys)
        results["capped"] = sum(results["capped"])
        results.update({f"info_{key}": value for key, value in results["info"].items() if value is not None})
    return {f"eval_{name}": results.get(name, math.nan) for name in names}
