"""ACKTR (Wu et al. 2017): K-FAC steps that are scaled to a KL target, and then checked exactly."""

from typing import Any, Dict, Optional

import numpy as np

from trpo_kfac.algorithms.base import Algorithm, UpdateStats, kl_share, minibatches
from trpo_kfac.algorithms.curvature import Curvature
from trpo_kfac.algorithms.objective import Objective
from trpo_kfac.config.schema import Config
from trpo_kfac.kfac.step_rule import Proposal, StepRule
from trpo_kfac.nets.model import Rows
from trpo_kfac.optim.first_order import FirstOrder
from trpo_kfac.optim.line_search import line_search
from trpo_kfac.optim.schedules import adapted, scheduled

_NOT_FINITE = UpdateStats(rejected_steps=1, non_finite_steps=1)


class Acktr(Algorithm):
    def __init__(self, config: Config, objective: Objective, rng: np.random.Generator) -> None:
        self._config, self._objective, self._rng = config.acktr, objective, rng
        self._rollout = config.rollout
        self._curvature = Curvature.of_policy(objective.models, config, rng)
        self._gradient = objective.gradient_function(objective.loss)
        own = config.acktr
        multipliers = {"log_std": own.log_std_step} if objective.has_log_std else {}
        self._optimizer = StepRule(self._curvature.preconditioner, own.momentum, own.scale_up, multipliers)
        self._warmup = FirstOrder(objective.parameters, "momentum", own.momentum)
        self._steps = own.epochs * own.minibatches  # in each update
        self._adaptation = 1.0  # the adapted bound on the step size, over the configured one

    def update(self, rows: Rows, progress: float) -> UpdateStats:
        config = self._config
        if not self._curvature.observe(rows):
            stats = _NOT_FINITE
        elif self._warmup.steps < config.warmup_steps:
            rate = self._max_step_size(progress) * config.warmup_share
            is_finite = self._warmup.step(self._gradient(rows), (1 - config.momentum) * rate)
            stats = UpdateStats(step_size=rate) if is_finite else _NOT_FINITE
        else:
            stats = self._natural_step(rows, progress)
        if config.step_size_schedule == "adaptive" and stats.step_size:
            self._adapt(self._objective.measure(rows).kl, progress)
        report = self._optimizer.preconditioner.take_report()
        return stats._replace(factor_condition=report.condition, inversion_failures=report.failures)

    def state(self) -> Dict[str, Any]:
        state = {**self._optimizer.state(), "kfac": self._curvature.state(), "adaptation": self._adaptation}
        return {**state, "warmup": self._warmup.state()} if self._config.warmup_steps else state

    def load_state(self, state: Dict[str, Any]) -> None:
        self._optimizer.load_state(state)
        self._curvature.load_state(state["kfac"])
        self._adaptation = state["adaptation"]
        if self._config.warmup_steps:
            self._warmup.load_state(state["warmup"])

    def _natural_step(self, rows: Rows, progress: float) -> UpdateStats:
        config = self._config
        kl_target = scheduled(config.kl_target, config.kl_schedule, progress) * kl_share(rows, self._rollout)
        max_step_size = self._max_step_size(progress)
        if self._steps == 1:
            proposal = self._optimizer.propose(self._gradient(rows), max_step_size, kl_target)
        else:
            proposal = self._several_steps(rows, max_step_size, kl_target)
        if proposal is None or not proposal.step_size:
            return UpdateStats(rejected_steps=1, non_finite_steps=int(proposal is None))
        return self._take(proposal, rows, self._steps * kl_target)

    def _several_steps(self, rows: Rows, max_step_size: float, kl_target: float) -> Optional[Proposal]:
        """Their sum, with their mean size and the sum of their predicted KLs. The weights end where they began."""
        parameters, start = self._objective.parameters, self._objective.parameters.values
        sizes, predicted_kl = [], 0.0
        try:
            for index, part in enumerate(minibatches(rows, self._config.epochs, self._config.minibatches, self._rng)):
                if index and not self._curvature.observe(part):
                    return None
                proposal = self._optimizer.propose(self._gradient(part), max_step_size, kl_target)
                if proposal is None or not parameters.assign(parameters.values + proposal.step):
                    return None
                self._optimizer.taken(proposal.step)
                sizes.append(proposal.step_size)
                predicted_kl += proposal.predicted_kl
            return Proposal(parameters.values - start, sum(sizes) / len(sizes), predicted_kl)
        finally:
            parameters.assign(start)

    def _adapt(self, kl: float, progress: float) -> None:
        config, before = self._config, self._max_step_size(progress)
        after = adapted(before, kl, config.adaptive_kl)
        self._adaptation = after / config.step_size
        if config.adapt_momentum:
            self._optimizer.scale_momentum(after / before)

    def _max_step_size(self, progress: float) -> float:
        if self._config.step_size_schedule == "adaptive":
            return self._config.step_size * self._adaptation
        return scheduled(self._config.step_size, self._config.step_size_schedule, progress)

    def _take(self, proposal: Proposal, rows: Rows, kl_target: float) -> UpdateStats:
        config, objective = self._config, self._objective
        search = line_search(
            objective.parameters,
            proposal.step,
            lambda: objective.trial(rows),
            kl_target * (config.kl_limit_ratio or np.inf),
            config.backtracks,
            needs_gain=False,
            last_check=lambda: objective.spares_every_row(rows, kl_target),
        )
        if self._steps == 1:
            self._optimizer.taken(proposal.step)
        self._optimizer.scale_momentum(search.fraction)
        return UpdateStats.of_search(search, proposal.step_size, proposal.predicted_kl)
