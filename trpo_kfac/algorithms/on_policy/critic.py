"""Fits the value network. Between fits its variables hold the averaged weights, so those make every prediction."""

from typing import Any, Dict, NamedTuple, Optional

import numpy as np

from trpo_kfac.algorithms.on_policy.algorithm import NAN, minibatches
from trpo_kfac.algorithms.on_policy.losses import half_squared_error
from trpo_kfac.algorithms.on_policy.paper.steps import WarmUp
from trpo_kfac.algorithms.stepper import Curvature, KfacStepper
from trpo_kfac.config import Config
from trpo_kfac.graph import tf
from trpo_kfac.graph.chunks import chunked
from trpo_kfac.nets.model import Model, Rows
from trpo_kfac.optim.first_order import FirstOrder
from trpo_kfac.optim.schedules import moving_average, scheduled


class CriticStats(NamedTuple):
    """Columns of progress.csv."""

    value_loss: float = NAN
    critic_non_finite_steps: int = 0
    critic_factor_condition: float = NAN
    critic_inversion_failures: int = 0


class Critic:
    def __init__(self, config: Config, model: Model, rng: np.random.Generator) -> None:
        self._config, self._rng = config.critic, rng
        critic, self._parameters = config.critic, model.parameters
        targets = tf.placeholder(tf.float32, [None])
        loss = half_squared_error(model.distribution.mode()[:, 0], targets)
        gradient = model.runtime.function({**model.inputs, "targets": targets}, [model.gradient(loss), loss])
        self._gradient = chunked(gradient, average=True)
        self._kfac: Optional[KfacStepper] = None
        if critic.optimizer == "kfac":
            curvature = Curvature([model], critic.kfac, config, rng)
            self._kfac = KfacStepper(curvature, momentum=critic.momentum, scale_up=critic.kfac.scale_up)
            self._first_order: FirstOrder = WarmUp(self._parameters, critic.momentum, critic.max_gradient_norm)
        else:
            self._first_order = FirstOrder(
                self._parameters, critic.optimizer, critic.momentum, critic.max_gradient_norm
            )
        self._live: Optional[np.ndarray] = None  # before the first fit, the variables' own values
        self._steps = 0

    def fit(self, rows: Rows, progress: float = 0.0) -> CriticStats:
        """`rows` holds the inputs and `targets`."""
        config, average = self._config, self._parameters.values
        rate = scheduled(config.learning_rate, config.schedule, progress)
        self._parameters.assign(self._live_weights())
        losses, failures = [], 0
        for part in minibatches(rows, config.epochs, config.minibatches, self._rng):
            gradient, loss = self._gradient(part)
            losses.append(float(loss))
            if self._kfac and config.kfac.restart_ratio and loss > config.kfac.restart_ratio * min(losses):
                self._kfac.rule.scale_momentum(0)
            if self._step(gradient, part, rate):
                self._steps += 1
                average = moving_average(average, self._parameters.values, config.ema_decay, self._steps)
            else:
                failures += 1
        self._live = self._parameters.values
        self._parameters.assign(average)
        report = self._kfac.curvature.preconditioner.take_report() if self._kfac else (NAN, 0)
        return CriticStats(sum(losses) / len(losses), failures, *report)

    def state(self) -> Dict[str, Any]:
        live = self._parameters.split(self._live_weights())
        state = {"steps": self._steps, "live": live, "first_order": self._first_order.state()}
        return {**state, **self._kfac.state()} if self._kfac else state

    def load_state(self, state: Dict[str, Any]) -> None:
        self._steps, self._live = state["steps"], self._parameters.join(state["live"])
        self._first_order.load_state(state["first_order"])
        if self._kfac:
            self._kfac.load_state(state)

    def _live_weights(self) -> np.ndarray:
        return self._parameters.values if self._live is None else self._live

    def _step(self, gradient: np.ndarray, rows: Rows, rate: float) -> bool:
        config = self._config
        if self._kfac is None:
            return self._first_order.step(gradient, rate)
        if self._steps < config.kfac.warmup_steps:
            rate *= config.kfac.warmup_share
            return self._kfac.curvature.observe(rows) and self._first_order.step(gradient, rate)
        return self._kfac.step(gradient, rows, rate, config.kfac.kl_target) is not None
