"""How far an episode's cost is from its target, and the PID controller that answers (Stooke et al. 2020)."""

import math
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

import numpy as np

from trpo_kfac.rollouts.episodes import Episode, mean
from trpo_kfac.rollouts.trajectory import IDLE

MARGIN = 0.05  # the target lies below the limit by this share of the way down to the cheapest episode
RECENT_EPISODES = 32
PROPORTIONAL, INTEGRAL, DERIVATIVE = 0.5, 0.2, 0.5
LARGEST_MULTIPLIER = 100.0


class CostEstimate:
    """The mean cost of a step, over the batches of the last episode's length, times that length.

    Finished episodes alone would show a rising cost only an episode later.
    """

    def __init__(self) -> None:
        self._rates: List[float] = []  # by batch
        self._lengths: List[int] = []  # of the latest episodes
        self.length = self.lag = 1.0  # an episode's, in steps and in batches

    @property
    def value(self) -> float:
        return mean(self._rates) * self.length

    def add(self, costs: np.ndarray, steps: np.ndarray, episodes: Sequence[Episode]) -> None:
        """A batch's costs [T, N], the steps' indices in their episodes, and the episodes that ended."""
        lengths = [episode.length for episode in episodes]
        self._lengths = (self._lengths + lengths)[-max(RECENT_EPISODES, len(lengths)) :]
        self.length = mean(self._lengths) if self._lengths else float(steps.max()) + 1
        self.lag = max(1.0, self.length / len(costs))
        self._rates = [*self._rates, mean(costs[steps != IDLE].tolist() or [0.0])][-math.ceil(self.lag) :]

    def state(self) -> Dict[str, Any]:
        return {"rates": self._rates, "lengths": self._lengths}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._rates, self._lengths = state["rates"], state["lengths"]


class Error(NamedTuple):
    relative: float  # from -1 to 1, so a gain that suits a cost near the limit also suits one far above it
    scale: float  # what 1 stands for, in the cost's unit


def cost_error(cost: float, limit: float, cheapest: Optional[float]) -> Error:
    """Costs count from the cheapest episode, so neither their unit nor a part that can't be avoided matters."""
    base = min(cost, limit) if cheapest is None else min(cost, limit, cheapest)
    spent = cost - base
    target = (1 - MARGIN) * (limit - base)
    scale = max(spent, target)
    return Error((spent - target) / (scale or 1.0), scale)


class Controller:
    """Its output is the logarithm of 1 + the multiplier, so the same gains serve a small multiplier and a large one."""

    def __init__(self) -> None:
        self.integral = self.multiplier = self._error = 0.0

    def follow(self, error: float, lag: float) -> None:
        """`lag` is the number of batches that it takes for a change to show in full."""
        most = math.log1p(LARGEST_MULTIPLIER)
        self.integral = min(max(self.integral + INTEGRAL * error / lag, 0.0), most)
        output = PROPORTIONAL * error + self.integral + DERIVATIVE * max(error - self._error, 0.0)
        self.multiplier, self._error = math.expm1(min(max(output, 0.0), most)), error

    def state(self) -> Dict[str, Any]:
        return {"integral": self.integral, "multiplier": self.multiplier, "error": self._error}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.integral, self.multiplier, self._error = state["integral"], state["multiplier"], state["error"]
