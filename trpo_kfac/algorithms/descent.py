"""One network's steps in SAC, by a first-order optimiser or by K-FAC."""

from typing import Any, Dict, Union

import numpy as np

from trpo_kfac.algorithms.curvature import Curvature
from trpo_kfac.config.schema import Config
from trpo_kfac.kfac.step_rule import StepRule
from trpo_kfac.nets.model import Model, Rows
from trpo_kfac.optim.first_order import FirstOrder

# Added to each gradient. Without it, a dead unit's moments sink to denormal numbers, which are many times slower.
TINY_GRADIENT = 1e-15


class FirstOrderDescent:
    def __init__(self, optimizer: FirstOrder, learning_rate: float) -> None:
        self._optimizer, self._learning_rate = optimizer, learning_rate

    def step(self, gradient: np.ndarray, rows: Rows, share: float) -> bool:
        """`share` is what the schedule leaves of the step. False, with nothing changed, if a number is not finite."""
        return self._optimizer.step(gradient + np.float32(TINY_GRADIENT), share * self._learning_rate)

    def state(self) -> Dict[str, Any]:
        return self._optimizer.state()

    def load_state(self, state: Dict[str, Any]) -> None:
        self._optimizer.load_state(state)


class KfacDescent:
    def __init__(self, curvature: Curvature, rule: StepRule, learning_rate: float, kl_target: float) -> None:
        self._curvature, self._rule = curvature, rule
        self._learning_rate, self._kl_target = learning_rate, kl_target

    def step(self, gradient: np.ndarray, rows: Rows, share: float) -> bool:
        if not self._curvature.observe(rows):
            return False
        parameters = self._curvature.preconditioner.parameters
        proposal = self._rule.propose(gradient, share * self._learning_rate, share * self._kl_target)
        if proposal is None or not parameters.assign(parameters.values + proposal.step):
            return False
        self._rule.taken(proposal.step)
        return True

    def state(self) -> Dict[str, Any]:
        return {**self._rule.state(), "kfac": self._curvature.state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._rule.load_state(state)
        self._curvature.load_state(state["kfac"])


Descent = Union[FirstOrderDescent, KfacDescent]


def policy_descent(config: Config, policy: Model, rng: np.random.Generator) -> Descent:
    own = config.sac
    if own.optimizer != "kfac":
        return FirstOrderDescent(FirstOrder(policy.parameters, own.optimizer), own.learning_rate)
    curvature = Curvature([policy], config.kfac, config, rng)
    return KfacDescent(curvature, StepRule(curvature.preconditioner), own.learning_rate, own.kl_target)


def critic_descent(config: Config, critic: Model, rng: np.random.Generator) -> Descent:
    own = config.critic
    if own.optimizer != "kfac":
        optimizer = FirstOrder(critic.parameters, own.optimizer, own.momentum, own.max_gradient_norm)
        return FirstOrderDescent(optimizer, own.learning_rate)
    curvature = Curvature([critic], own.kfac, config, rng)
    rule = StepRule(curvature.preconditioner, own.momentum, scale_up=own.kfac.scale_up)
    return KfacDescent(curvature, rule, own.learning_rate, own.kfac.kl_target)
