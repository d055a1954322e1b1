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
        acktr = config.acktr
        self._gradient = objective.gradient_function(objective.loss)
        self._stepper = KfacStepper(
            self.curvature_class(objective.models, config, rng),
            momentum=acktr.momentum,
            scale_up=acktr.scale_up,
            multipliers={"log_std": acktr.log_std_step} if objective.has_log_std else {},
        )
        self._steps = acktr.epochs * acktr.minibatches  # in each update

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
        """Propose a step, and have the line search move the weights along it."""
        max_step_size = self._max_step_size(progress)
        kl_target = scheduled(self._config.kl_target, self._config.kl_schedule, progress)
        kl_target *= self._objective.kl_share(rows)
        if self._steps == 1:
            proposal = self._stepper.rule.propose(self._gradient(rows), max_step_size, kl_target)
        else:
            proposal = self._several_steps(rows, max_step_size, kl_target)
        if proposal is None or not proposal.step_size:
            return UpdateStats(rejected_steps=1, non_finite_steps=int(proposal is None))
        return self._take(proposal, rows, self._steps * kl_target)

    def _several_steps(self, rows: Rows, max_step_size: float, kl_target: float) -> Optional[Proposal]:
        """Take a step on each minibatch, undo them all, and return their sum as one proposal.

        Its size is the mean of theirs, and its predicted KL the sum.
        """
        parameters = self._objective.parameters
        start = parameters.values
        taken: List[Proposal] = []
        try:
            for part in minibatches(rows, self._config.epochs, self._config.minibatches, self._rng):
                # Before the first step, the factors have just seen the whole batch.
                proposal = self._stepper.step(self._gradient(part), part if taken else None, max_step_size, kl_target)
                if proposal is None:
                    return None
                taken.append(proposal)
            mean_size = sum(each.step_size for each in taken) / len(taken)
            return Proposal(parameters.values - start, mean_size, sum(each.predicted_kl for each in taken))
        finally:
            parameters.assign(start)

    def _take(self, proposal: Proposal, rows: Rows, kl_target: float) -> UpdateStats:
        """Backtrack until the measured KL is within its limit, and shrink the momentum as much as the step.

        K-FAC ignores how layers move together, which can double the KL. So the limit is loose, and only stops outliers.
        """
        search = line_search(
            self._objective.parameters,
            proposal.step,
            lambda: self._objective.trial(rows),
            kl_target * (self._config.kl_limit_ratio or np.inf),
            self._config.backtracks,
            needs_gain=False,
            last_check=lambda: self._objective.sample_kls_within_limit(rows, kl_target),
        )
        if self._steps == 1:
            self._stepper.rule.taken(proposal.step)
        self._stepper.rule.scale_momentum(search.fraction)
        return UpdateStats.of_search(search, proposal.step_size, proposal.predicted_kl)
