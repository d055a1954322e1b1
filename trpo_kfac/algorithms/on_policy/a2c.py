"""A2C (Mnih et al. 2016, synchronous): one first-order step on each short batch."""

from typing import Any, Dict

import numpy as np

from trpo_kfac.algorithms.on_policy.algorithm import NOT_FINITE, Algorithm, UpdateStats
from trpo_kfac.algorithms.on_policy.objective import Objective
from trpo_kfac.algorithms.on_policy.paper.steps import StepSize
from trpo_kfac.config import Config
from trpo_kfac.nets.model import Rows
from trpo_kfac.optim.first_order import FirstOrder


class A2c(Algorithm):
    def __init__(self, config: Config, objective: Objective, rng: np.random.Generator) -> None:
        own, self._objective = config.a2c, objective
        self._rate = StepSize(own.learning_rate, own.schedule, own.adaptive_kl)
        self._gradient = objective.gradient_function(objective.loss)
        self._optimizer = FirstOrder(objective.parameters, own.optimizer, own.momentum, own.max_gradient_norm)

    def update(self, rows: Rows, progress: float) -> UpdateStats:
        rate = self._rate.at(progress) * self._objective.signal_share(rows)
        if not self._optimizer.step(self._gradient(rows), rate):
            return NOT_FINITE
        if self._rate.adapts:
            self._rate.follow(self._objective.measure(rows).kl)
        return UpdateStats(step_size=rate)

    def state(self) -> Dict[str, Any]:
        return {**self._optimizer.state(), "adaptation": self._rate.adaptation}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._optimizer.load_state(state)
        self._rate.adaptation = state["adaptation"]
