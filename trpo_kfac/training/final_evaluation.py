"""The evaluation with which a finished run ends."""

import dataclasses
from typing import TYPE_CHECKING, Optional

from trpo_kfac.config import Config
from trpo_kfac.envs.python.single import EnvFactory
from trpo_kfac.envs.seeding import env_seed, global_generators
from trpo_kfac.messages import InputError, RunError, gist, say
from trpo_kfac.storage.logs.columns import Metrics
from trpo_kfac.storage.trial_records import lacks_final_evaluation
from trpo_kfac.training.environments import evaluation_columns, open_evaluation_envs

if TYPE_CHECKING:
    from trpo_kfac.algorithms.learner import Learner

STEP_SHARE = 0.2  # of the run's steps. Only a run of few episodes needs that much.
LEAST_EPISODES = 2  # for an interval
LEAST_CAP = 1000  # an episode is cut at the run's own steps, but not below this


def is_due(config: Config, reason: str, row: Metrics) -> bool:
    is_finished = reason in ("steps", "target_return", "callback")
    return is_finished and lacks_final_evaluation(config, row)


def final_columns(learner: "Learner", row: Metrics, factory: Optional[EnvFactory]) -> Metrics:
    """The run is saved by now."""
    try:
        return scores(learner, affordable_config(learner, row), int(row["iteration"]), factory)
    except (InputError, RunError) as error:
        say(f"warning: the run is saved, but its final evaluation failed (eval.final). {gist(str(error))}")
        return {}


def scores(learner: "Learner", config: Config, iteration: int, factory: Optional[EnvFactory]) -> Metrics:
    """Of the agent's policy, in new envs. Their seeds follow from `iteration`."""
    seeded = global_generators(env_seed(config.seed, "evaluation envs", iteration))
    with seeded, open_evaluation_envs(config, learner.agent.spaces, factory, iteration) as envs:
        return evaluation_columns(learner.agent, envs, iteration, True, config)


def affordable_config(learner: "Learner", row: Metrics) -> Config:
    """The evaluation's size follows from steps and not from the clock, so a seed gives one score."""
    config, steps = learner.config, int(row["timesteps"])
    longest = max(learner.trend.lengths or [int(row["length_mean"]) if row["episodes"] else steps])
    affordable = int(STEP_SHARE * steps / longest)
    whole_rounds = affordable - affordable % config.env.num_envs  # all envs are stepped until the last has finished
    episodes = min(config.eval.episodes, max(LEAST_EPISODES, whole_rounds or affordable))
    cap = min(config.eval.max_steps, max(steps, LEAST_CAP))
    return dataclasses.replace(config, eval=dataclasses.replace(config.eval, episodes=episodes, max_steps=cap))
