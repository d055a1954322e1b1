"""By how much the critics' predictions exceed the discounted returns that really follow them."""

import math
from typing import Any, Dict

import numpy as np

from trpo_kfac.rollouts.trajectory import Trajectory


class CriticBias:
    """The mean of prediction minus return, over the steps of the latest episodes that ended.

    At a time limit, the last step's prediction stands in for the rest of the return. No episode is stored: the sum of
    an episode's returns is the sum of its rewards, each weighted by 1 + gamma + ... for the steps up to it.
    """

    def __init__(self, envs: int) -> None:
        self._weights, self._errors, self._steps = np.zeros((3, envs))  # of the episodes under way
        self._ended = np.zeros((2, envs))  # the summed errors and the steps of each env's last whole episode

    @property
    def value(self) -> float:
        errors, steps = self._ended.sum(axis=1)
        return float(errors / steps) if steps else math.nan

    def add(self, batch: Trajectory, predictions: np.ndarray, gamma: float) -> None:
        """`predictions` [T, N] are in the rewards' units, and were made before the critics saw the batch."""
        rewards, ends = (
            np.where(batch.truncated & ~batch.terminated, predictions, batch.rewards),
            batch.terminated | batch.truncated,
        )
        for goes_on, prediction, reward, ended in zip(batch.inputs["step"] > 0, predictions, rewards, ends):
            self._weights = 1 + gamma * self._weights * goes_on
            self._errors = self._errors * goes_on + prediction - self._weights * reward
            self._steps = self._steps * goes_on + 1
            if np.count_nonzero(ended):
                self._ended[:, ended] = self._errors[ended], self._steps[ended]

    def state(self) -> Dict[str, Any]:
        """A resumed run starts new episodes, so those under way are left out."""
        return {"ended": self._ended}

    def load_state(self, state: Dict[str, Any]) -> None:
        if state["ended"].shape == self._ended.shape:  # unless env.num_envs has changed
            self._ended = state["ended"].copy()
