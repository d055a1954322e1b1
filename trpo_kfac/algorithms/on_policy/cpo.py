"""Constrained policy optimisation (Achiam et al. 2017), with K-FAC as the preconditioner of both of its solves."""

from typing import Any, Dict

import numpy as np

from trpo_kfac.algorithms.on_policy.algorithm import NOT_FINITE, Algorithm, UpdateStats
from trpo_kfac.algorithms.on_policy.objective import Objective
from trpo_kfac.algorithms.on_policy.paper.steps import PaperCurvature
from trpo_kfac.algorithms.on_policy.trpo import fisher_product_function
from trpo_kfac.algorithms.on_policy.trust_region import Step, constrained_step
from trpo_kfac.config import Config
from trpo_kfac.graph import flat_gradient, tf
from trpo_kfac.graph.chunks import chunked
from trpo_kfac.nets.model import LOG_STD_FISHER, Rows
from trpo_kfac.optim.arithmetic import all_finite
from trpo_kfac.optim.conjugate_gradient import conjugate_gradient
from trpo_kfac.optim.line_search import Trial, line_search
from trpo_kfac.optim.schedules import scheduled


class Cpo(Algorithm):
    """Its rows also have "cost_advantages", and in the same units the "excess" that this step should remove."""

    def __init__(self, config: Config, objective: Objective, rng: np.random.Generator) -> None:
        self._config, self._objective = config.cpo, objective
        self._gradient = objective.gradient_function(objective.loss)
        inputs = {**objective.inputs, "cost_advantages": tf.placeholder(tf.float32, [None])}
        change = tf.reduce_mean((objective.ratio - 1) * inputs["cost_advantages"])
        slope = flat_gradient(change, objective.parameters.variables)
        self._cost_change = chunked(objective.runtime.function(inputs, [change]), average=True)
        self._cost_gradient = chunked(objective.runtime.function(inputs, [slope]), average=True)
        self._fisher_product = fisher_product_function(objective)
        self._kfac = PaperCurvature(objective.models, config, rng) if self._config.preconditioner == "kfac" else None
        self._damping = np.full(objective.parameters.size, self._config.damping)
        if objective.has_log_std:  # scaling that part of a finished step would break its bound on the cost
            more = (1 / self._config.log_std_step - 1) * (LOG_STD_FISHER + self._config.damping)
            self._damping[objective.parameters.layer_slice("log_std")] += more

    def update(self, rows: Rows, progress: float) -> Dict[str, float]:
        gain, (cost,) = -self._gradient(rows), self._cost_gradient(rows)
        if not all_finite(gain, cost) or (self._kfac and not self._kfac.observe(rows)):
            return {**NOT_FINITE._asdict(), "recovery_steps": 0}
        excess = float(rows["excess"].flat[0])
        kl_target = scheduled(self._config.kl_target, self._config.kl_schedule, progress)
        kl_target *= 1.0 if excess > 0 else self._objective.kl_share(rows)
        step = self._propose(rows, gain, cost, excess, kl_target)
        stats = self._take(rows, step, excess, kl_target) if step.predicted_kl else UpdateStats(rejected_steps=1)
        columns = self._kfac.take_columns() if self._kfac else {}
        return {**stats._asdict(), **columns, "recovery_steps": int(step.is_recovery)}

    def state(self) -> Dict[str, Any]:
        return {"kfac": self._kfac.state()} if self._kfac else {}

    def load_state(self, state: Dict[str, Any]) -> None:
        if self._kfac:
            self._kfac.load_state(state["kfac"])

    def _propose(self, rows: Rows, gain: np.ndarray, cost: np.ndarray, excess: float, kl_target: float) -> Step:
        def multiply(vector: np.ndarray) -> np.ndarray:
            return self._fisher_product(rows, vector) + self._damping * vector

        config, precondition = self._config, self._kfac.preconditioner if self._kfac else None
        solutions = [conjugate_gradient(multiply, each, config.cg_iterations, precondition) for each in (gain, cost)]
        # As in TRPO, a small gradient gives a short step. But there is always room to get back within the limit.
        wanted = config.step_size**2 * solutions[0].curvature / 2
        needed = excess**2 / solutions[1].curvature if excess > 0 and solutions[1].curvature > 0 else 0.0
        kl = min(kl_target, max(0.0, wanted, needed))
        return constrained_step(gain, cost, excess, kl, [each.x for each in solutions], multiply)

    def _take(self, rows: Rows, step: Step, excess: float, kl_target: float) -> UpdateStats:
        """Above the limit, a step must lower the cost. Within it, a step must gain and must not cross it."""
        objective = self._objective

        def trial() -> Trial:
            (gain, kl), saving = objective.trial(rows, exact=True), -float(self._cost_change(rows)[0])
            return Trial(saving if excess > 0 else gain * (saving >= excess), kl)

        search = line_search(
            objective.parameters,
            step.x,
            trial,
            kl_target,
            self._config.backtracks,
            needs_gain=True,
            last_check=lambda: objective.spares_every_sample(rows, kl_target),
        )
        return UpdateStats.of_search(search, 1.0, step.predicted_kl)
