"""What a run notices about itself: things that the user should hear of once, and steps that keep failing."""

import math
from typing import TYPE_CHECKING, Callable

from trpo_kfac.config import Config
from trpo_kfac.envs.spaces import ObservationCodec, Spaces
from trpo_kfac.messages import RunError, say
from trpo_kfac.rollouts.trajectory import Trajectory
from trpo_kfac.training.results import Iteration

if TYPE_CHECKING:
    from trpo_kfac.agents.agent import Agent

PATIENCE = 10  # iterations in a row with non-finite steps, before the run gives up
DIMMEST_IMAGE = 1 / 8  # of white


def warn_of_dim_images(config: Config, spaces: Spaces, batch: Trajectory) -> None:
    image = ObservationCodec(spaces.observation).image
    brightest = batch.observations["image"].max() if image else 0
    if image and config.env.image.layout == "auto" and 0 < brightest < DIMMEST_IMAGE * image.white:
        say(
            f"warning: the observation is read as an image up to {image.white:g}, and none has been above "
            f"{brightest:g}. If it holds codes or numbers, set env.image.layout=flat, or declare its true range."
        )


class Notices:
    def __init__(self, agent: "Agent", tell: Callable[[str], None]) -> None:
        self._agent, self._tell = agent, tell
        self._was_masked, self._gamma = agent.is_masked, math.inf
        self._unchecked_keys = list(agent.config.env.info_keys)

    def __call__(self, iteration: Iteration) -> None:
        row = iteration.metrics
        if self._agent.is_masked and not self._was_masked:
            self._tell("The env's action masks are in use (env.action_mask).")
        if row["gamma"] > self._gamma:
            self._tell(f"The return has plateaued, so gamma is now {row['gamma']:.5g}.")
        self._was_masked, self._gamma = self._agent.is_masked, row["gamma"]
        while row["episodes"] and self._unchecked_keys:
            key = self._unchecked_keys.pop(0)
            if math.isnan(row[f"info_{key}"]):
                say(f"warning: no episode so far has ended with a number in info[{key!r}]. Check env.info_keys.")


class DivergenceGuard:
    def __init__(self) -> None:
        self._failures = 0

    def __call__(self, iteration: Iteration) -> None:
        policy, critic = iteration.metrics["non_finite_steps"], iteration.metrics["critic_non_finite_steps"]
        self._failures = self._failures + 1 if policy or critic else 0
        if self._failures >= PATIENCE:
            raise RunError(
                f"The {'policy' if policy else 'critic'}'s steps were not finite in {PATIENCE} iterations in a row. "
                "None was applied. Normalise inputs and rewards, or take smaller steps."
            )
