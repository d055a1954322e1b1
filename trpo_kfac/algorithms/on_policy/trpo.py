"""TRPO (Schulman et al. 2015), with K-FAC as the preconditioner of its conjugate gradient."""

from typing import Any, Callable, Dict

import numpy as np

from trpo_kfac.algorithms.on_policy.algorithm import NOT_FINITE, Algorithm, UpdateStats
from trpo_kfac.algorithms.on_policy.objective import Objective
from trpo_kfac.algorithms.on_policy.paper.steps import PaperCurvature
from trpo_kfac.config import Config
from trpo_kfac.graph import flat_gradient, tf
from trpo_kfac.graph.chunks import chunked
from trpo_kfac.nets.model import LOG_STD_FISHER, Rows
from trpo_kfac.optim.arithmetic import all_finite, dot
from trpo_kfac.optim.conjugate_gradient import conjugate_gradient
from trpo_kfac.optim.line_search import line_search
from trpo_kfac.optim.schedules import scheduled


def fisher_product_function(objective: Objective) -> Callable[[Rows, np.ndarray], np.ndarray]:
    """(rows, v) to Fv. At the old policy, the Hessian of the KL is exactly the Fisher matrix."""
    variables = objective.parameters.variables
    vector = tf.placeholder(tf.float32, [objective.parameters.size])
    product = flat_gradient(tf.reduce_sum(flat_gradient(objective.divergence, variables) * vector), variables)
    function = objective.runtime.function({**objective.inputs, "direction": vector}, [product])
    averaged = chunked(function, average=True, whole="direction")
    return lambda rows, direction: averaged({**rows, "direction": direction})[0]


class Trpo(Algorithm):
    def __init__(self, config: Config, objective: Objective, rng: np.random.Generator) -> None:
        self._config, self._objective = config.trpo, objective
        self._gradient = objective.gradient_function(objective.loss)
        self._fisher_product = fisher_product_function(objective)
        self._kfac = PaperCurvature(objective.models, config, rng) if self._config.preconditioner == "kfac" else None

    def update(self, rows: Rows, progress: float) -> UpdateStats:
        gradient = self._gradient(rows)
        if not all_finite(gradient) or (self._kfac and not self._kfac.observe(rows)):
            return NOT_FINITE
        kl_target = scheduled(self._config.kl_target, self._config.kl_schedule, progress)
        stats = self._step(rows, gradient, kl_target * self._objective.kl_share(rows))
        return stats._replace(**self._kfac.take_columns()) if self._kfac else stats

    def state(self) -> Dict[str, Any]:
        return {"kfac": self._kfac.state()} if self._kfac else {}

    def load_state(self, state: Dict[str, Any]) -> None:
        if self._kfac:
            self._kfac.load_state(state["kfac"])

    def _step(self, rows: Rows, gradient: np.ndarray, kl_target: float) -> UpdateStats:
        config, objective = self._config, self._objective
        precondition = self._kfac.preconditioner if self._kfac else None
        solution = conjugate_gradient(
            lambda v: self._fisher_product(rows, v) + config.damping * v, -gradient, config.cg_iterations, precondition
        )
        if not solution.curvature > 0:
            return UpdateStats(rejected_steps=1)
        step_size = min(config.step_size, (2 * kl_target / solution.curvature) ** 0.5)
        step, curvature = step_size * solution.x, solution.curvature
        if objective.has_log_std:  # its block of the Fisher matrix is known, and coupled to no other
            where = objective.parameters.layer_slice("log_std")
            step[where] *= config.log_std_step
            own = (LOG_STD_FISHER + config.damping) * dot(solution.x[where], solution.x[where])
            curvature += (config.log_std_step**2 - 1) * own
        search = line_search(
            objective.parameters,
            step,
            lambda: objective.trial(rows, exact=True),
            kl_target,
            config.backtracks,
            needs_gain=True,
            last_check=lambda: objective.spares_every_sample(rows, kl_target),
        )
        return UpdateStats.of_search(search, step_size, step_size**2 * curvature / 2)
