"""ACKTR (Wu et al. 2017): K-FAC steps that are scaled to a KL target, and then checked exactly."""

from typing import Any, Dict, List, Optional

import numpy as np

from trpo_kfac.algorithms.on_policy.algorithm import NOT_FINITE, Algorithm, UpdateStats, minibatches
from trpo_kfac.algorithms.on_policy.objective import Objective
from trpo_kfac.algorithms.stepper import KfacStepper, PolicyCurvature
from trpo_kfac.config import Config
from trpo_kfac.kfac.step_rule import Proposal
from trpo_kfac.nets.model import Rows
from trpo_kfac.optim.line_search import line_search
from trpo_kfac.optim.schedules import scheduled


class Acktr(Algorithm):
    curvature_class: Any = PolicyCurvature

    def __init__(self, config: Config, objective: Objective, rng: np.random.Generator) -> None:
        self._config, self._objective, self._rng = config.acktr, objective, rng
        own, curvature = config.acktr, self.curvature_class(objective.models, config, rng)
        self._gradient = objective.gradient_function(objective.loss)
        multipliers = {"log_std": own.log_std_step} if objective.has_log_std else {}
        self._stepper = KfacStepper(curvature, momentum=own.momentum, scale_up=own.scale_up, multipliers=multipliers)
        self._steps = own.epochs * own.minibatches  # in each update

    def update(self, rows: Rows, progress: float) -> UpdateStats:
        stats = self._step(rows, progress) if self._stepper.curvature.observe(rows) else NOT_FINITE
        return stats._replace(**self._stepper.curvature.take_columns())

    def state(self) -> Dict[str, Any]:
        return self._stepper.state()

    def load_state(self, state: Dict[str, Any]) -> None:
        self._stepper.load_state(state)

    def _max_step_size(self, progress: float) -> float:
        return scheduled(self._config.step_size, self._config.step_size_schedule, progress)

    def _step(self, rows: Rows, progress: float) -> UpdateStats:
        """It proposes a step, and the line search then moves the weights."""
        config, max_step_size = self._config, self._max_step_size(progress)
        kl_target = scheduled(config.kl_target, config.kl_schedule, progress) * self._objective.kl_share(rows)
        if self._steps == 1:
            proposal = self._stepper.rule.propose(self._gradient(rows), max_step_size, kl_target)
        else:
            proposal = self._several_steps(rows, max_step_size, kl_target)
        if proposal is None or not proposal.step_size:
            return UpdateStats(rejected_steps=1, non_finite_steps=int(proposal is None))
        return self._take(proposal, rows, self._steps * kl_target)

    def _several_steps(self, rows: Rows, max_step_size: float, kl_target: float) -> Optional[Proposal]:
        """Their sum, with their mean size and the sum of their predicted KLs. The weights end where they began."""
        parameters, start = self._objective.parameters, self._objective.parameters.values
        taken: List[Proposal] = []
        try:
            for part in minibatches(rows, self._config.epochs, self._config.minibatches, self._rng):
                # Before the first step, the factors have just seen the whole batch.
                proposal = self._stepper.step(self._gradient(part), part if taken else None, max_step_size, kl_target)
                if proposal is None:
                    return None
                taken.append(proposal)
            size, predicted_kl = sum(each.step_size for each in taken), sum(each.predicted_kl for each in taken)
            return Proposal(parameters.values - start, size / len(taken), predicted_kl)
        finally:
            parameters.assign(start)

    def _take(self, proposal: Proposal, rows: Rows, kl_target: float) -> UpdateStats:
        config, objective = self._config, self._objective
        search = line_search(
            objective.parameters,
            proposal.step,
            lambda: objective.trial(rows),
            kl_target * (config.kl_limit_ratio or np.inf),
            config.backtracks,
            needs_gain=False,
            last_check=lambda: objective.spares_every_sample(rows, kl_target),
        )
        if self._steps == 1:
            self._stepper.rule.taken(proposal.step)
        self._stepper.rule.scale_momentum(search.fraction)
        return UpdateStats.of_search(search, proposal.step_size, proposal.predicted_kl)
