"""The on-policy learner's horizon, 1 / (1 - gamma), which follows the length of the shortest episode."""

from typing import Any, Dict

import numpy as np

from trpo_kfac.config import Config

EPISODE_LENGTHS = 10  # in the horizon, so that the last reward before a true end counts 90 % as much as the first


class Horizon:
    """A policy is scored by its plain return, and a discount makes it too impatient for that.

    But where an episode can end early, a discount hurries the agent to its goal, and keeps it from standing still for
    fear of a fall. So the horizon starts at `exploration.longest_horizon`, and short episodes cut it, down to that of
    `gamma`. A time limit cuts it to the limit itself: that is how far the score looks ahead in an endless task.
    """

    def __init__(self, config: Config) -> None:
        self._gamma, self._lambda = config.gamma, config.gae_lambda
        self._lambda_factor = 1.0  # a stored run may have stretched 1 / (1 - lambda) too
        # The horizon over that of `config.gamma`
        self.factor = max(1.0, (config.exploration.longest_horizon or 0) * (1 - config.gamma))

    @property
    def gamma(self) -> float:
        return self._gamma + (1 - self._gamma) * (1 - 1 / self.factor)

    @property
    def gae_lambda(self) -> float:
        return self._lambda + (1 - self._lambda) * (1 - 1 / min(self._lambda_factor, self.factor))

    def follow(self, steps: np.ndarray, terminated: np.ndarray, truncated: np.ndarray) -> None:
        """Take in steps' indices in their episodes, and their ends."""
        lengths = steps + 1.0
        horizons = np.concatenate([EPISODE_LENGTHS * lengths[terminated], lengths[truncated & ~terminated]])
        if len(horizons):
            self._cut_to(float(horizons.min()) * (1 - self._gamma))

    def state(self) -> Dict[str, Any]:
        return {"stretch": self.factor, "lambda_stretch": self._lambda_factor}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._cut_to(state["stretch"])
        self._lambda_factor = state["lambda_stretch"]

    def _cut_to(self, factor: float) -> None:
        self.factor = max(1.0, min(self.factor, factor))
