"""A2C (Mnih et al. 2016, synchronous): one first-order step on each short batch."""

from typing import Any, Dict

import numpy as np

from trpo_kfac.algorithms.base import Algorithm, UpdateStats, signal_share
from trpo_kfac.algorithms.objective import Objective
from trpo_kfac.config.schema import Config
from trpo_kfac.nets.model import Rows
from trpo_kfac.optim.first_order import FirstOrder
from trpo_kfac.optim.schedules import adapted, scheduled


class A2c(Algorithm):
    def __init__(self, config: Config, objective: Objective, rng: np.random.Generator) -> None:
        self._config = a2c = config.a2c
        self._rollout, self._objective = config.rollout, objective
        self._adaptation = 1.0  # the adapted learning rate, over the configured one
        self._gradient = objective.gradient_function(objective.loss)
        self._optimizer = FirstOrder(objective.parameters, a2c.optimizer, a2c.momentum, a2c.max_gradient_norm)

    def update(self, rows: Rows, progress: float) -> UpdateStats:
        config, adapts = self._config, self._config.schedule == "adaptive"
        full_rate = scheduled(config.learning_rate, config.schedule, progress) * (self._adaptation if adapts else 1)
        rate = full_rate * signal_share(rows, self._rollout)
        if not self._optimizer.step(self._gradient(rows), rate):
            return UpdateStats(rejected_steps=1, non_finite_steps=1)
        if adapts:
            kl = self._objective.measure(rows).kl
            self._adaptation = adapted(full_rate, kl, config.adaptive_kl) / config.learning_rate
        return UpdateStats(step_size=rate)

    def state(self) -> Dict[str, Any]:
        return {**self._optimizer.state(), "adaptation": self._adaptation}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._optimizer.load_state(state)
        self._adaptation = state.get("adaptation", 1.0)  # older checkpoints have none
