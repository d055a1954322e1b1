"""The on-policy learner under a constraint: a critic of the cost, and its advantages in the policy's step."""

import copy
import dataclasses
import math
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Sequence

import numpy as np

from trpo_kfac.algorithms.constrained.base_cost import BaseCost
from trpo_kfac.algorithms.constrained.checks import Checks, Sample
from trpo_kfac.algorithms.constrained.control import Controller, CostEstimate, cost_error
from trpo_kfac.algorithms.constrained.verdicts import Verdict, Verdicts
from trpo_kfac.algorithms.learner import Description
from trpo_kfac.algorithms.on_policy.advantages import AdvantageEstimator
from trpo_kfac.algorithms.on_policy.learner import OnPolicyLearner
from trpo_kfac.algorithms.on_policy.value_function import ValueFunction
from trpo_kfac.config import TASK_KEYS
from trpo_kfac.config.schema import Config, RewardsConfig
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.nets.model import Rows
from trpo_kfac.rollouts.normalizers import RewardNormalizer
from trpo_kfac.rollouts.returns import explained_variance
from trpo_kfac.rollouts.trajectory import Trajectory, as_rows
from trpo_kfac.storage.logs.columns import Metrics


class ConstrainedLearner(OnPolicyLearner):
    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        assert config.constraint.limit is not None
        self._limit, self._is_lagrangian = config.constraint.limit, "constrained step" not in config.algorithm.traits
        self.rngs["cost critic"] = rng = generator(config.seed, "cost critic")
        with self.agent.runtime.graph.as_default():
            self._cost_critic = ValueFunction(config, self._objective, rng, "cost_critic", flat=True)
            self._cost_estimator = AdvantageEstimator(
                self.agent, self._objective, self.horizon, self._cost_critic.refit
            )
        self._costs = RewardNormalizer(dataclasses.replace(config, rewards=RewardsConfig()))
        self._estimate, self._controller = CostEstimate(), Controller()
        self._base = BaseCost()
        self._checks = Checks(self.agent, self._limit)
        self._verdicts = Verdicts(self.agent, self._limit, self._checks)
        self._timesteps = 0
        self._columns: Metrics = {}

    def describe(self) -> Description:
        words, own = super().describe(), self.config.constraint
        means = "a Lagrange multiplier" if self._is_lagrangian else "a bound on each step"
        line = f"an episode's sum of info[{own.cost!r}] to {own.limit:g} on average, by {means}"
        return words._replace(more_lines={**words.more_lines, "Limits": line})

    def update(self, batch: Trajectory, progress: float, collect_ahead: Optional[Callable[[], None]] = None) -> Metrics:
        self._timesteps += batch.rewards.size
        columns = super().update(batch, progress, collect_ahead)
        unchecked = dict.fromkeys(["checked_return", "checked_cost", "cost_bound", "limit_met"], math.nan)
        return {**columns, **self._columns, **unchecked, "checked_steps": self._checked_steps()}

    def check(self, envs: VectorEnv, iteration: int, is_last: bool) -> Metrics:
        length = self._estimate.length
        if is_last:
            return self._verdict_columns(self._verdicts.at_the_end(envs, iteration, length, self._timesteps))
        if self._checks.is_due(self._timesteps):
            return self._check_columns(self._checks.run(envs, iteration, length))
        return {}

    def verdict(self, envs: VectorEnv, iteration: int) -> Metrics:
        verdict = self._verdicts.on_this_policy(envs, iteration, self._estimate.length, self._timesteps)
        return self._verdict_columns(verdict)

    def last_warnings(self) -> List[str]:
        verdict, fallback = self._verdicts.latest, self._verdicts.fallback_iteration
        warnings = []
        if fallback is not None:
            warnings.append(
                "the last policy was not shown to be within the limit, so the run's final policy is that of "
                f"iteration {fallback:,}."
            )
        if verdict and verdict.bound > self._limit:
            warnings.append(f"constraint.limit={self._limit:g} is not met: {_why_not_met(verdict, self._limit)}")
        if self.config.evaluation_env != self.config.env:
            warnings.append("the cost was steered on the training env, and `eval` plays another. Check its cost there.")
        return warnings

    def state(self) -> Dict[str, Any]:
        return {**super().state(), "constraint": self._constraint_state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        super().load_state(state)
        self._initial = self._constraint_state()
        self._load_constraint(state.get("constraint", self._initial))  # a resume may add one

    def inherit(self, state: Dict[str, Any], timesteps: int, changed: Sequence[str]) -> None:
        """The source's checks and its estimate are no evidence of what this run's episodes cost."""
        kept = () if "constraint.cost" in changed else ("cost_critic", "costs", "base", "controller")
        constraint = {**self._constraint_state(), **{name: state["constraint"][name] for name in kept}}
        super().inherit({**state, "constraint": constraint}, timesteps, changed)

    def load_files(self, run: Path, changed: Sequence[str]) -> bool:
        if set(changed) & {*TASK_KEYS, "constraint.cost"}:  # what it knows is of another cost
            self._load_constraint(self._initial)
        return True

    def _checked_steps(self) -> int:
        return self._checks.steps + self._verdicts.steps

    def _check_columns(self, sample: Sample) -> Metrics:
        return {"checked_return": sample.score, "checked_cost": sample.cost, "checked_steps": self._checked_steps()}

    def _verdict_columns(self, verdict: Verdict) -> Metrics:
        bound = verdict.bound if verdict.sample.is_whole else math.nan
        return {**self._check_columns(verdict.sample), "cost_bound": bound, "limit_met": int(bound <= self._limit)}

    def _constraint_state(self) -> Dict[str, Any]:
        parts = {name: part.state() for name, part in self._constraint_parts().items()}
        return copy.deepcopy({**parts, "timesteps": self._timesteps, "late_effects": self._cost_estimator.state()})

    def _load_constraint(self, state: Dict[str, Any]) -> None:
        self._timesteps = state["timesteps"]
        self._cost_estimator.load_state(copy.deepcopy(state["late_effects"]))
        for name, part in self._constraint_parts().items():
            part.load_state(copy.deepcopy(state[name]))

    def _constraint_parts(self) -> Dict[str, Any]:
        return {
            "cost_critic": self._cost_critic,
            "costs": self._costs,
            "base": self._base,
            "estimate": self._estimate,
            "controller": self._controller,
            "checks": self._checks,
            "verdicts": self._verdicts,
        }

    def _has_signal(self) -> bool:
        return super()._has_signal() or (self._is_lagrangian and self._controller.multiplier > 0)

    def _rows(self, batch: Trajectory, advantages: np.ndarray, targets: np.ndarray) -> Rows:
        estimate, steps = self._estimate, batch.inputs["step"]
        paid = batch.info[str(self.config.constraint.cost_key)]
        costs, mean_base = self._base.split(paid, batch.terminated, steps, batch.episodes)
        estimate.add(costs + mean_base, steps, batch.episodes)  # so it doesn't matter where a batch cuts the episodes
        self._checks.note_worst(batch.episodes)
        self._verdicts.latest = None  # it was on the policy before this step
        cost = max(estimate.value, self._verdicts.cautious_cost(estimate.length))
        error = cost_error(cost, self._limit, self._checks.cheapest)
        self._controller.follow(error.relative, estimate.lag)
        cost_advantages = self._cost_advantages(batch, costs)
        if self._is_lagrangian:
            self._columns["multiplier"] = multiplier = self._controller.multiplier
            return super()._rows(batch, (advantages - multiplier * cost_advantages) / (1 + multiplier), targets)
        # CPO overestimates how much a step lowers the cost, so the accumulated error is added to the violation.
        excess = error.scale * (error.relative + self._controller.integral)
        each_step = np.full(len(targets), excess / (estimate.length * self._costs.scale), np.float32)
        centred = (cost_advantages - cost_advantages.mean()).astype(np.float32)
        return {**super()._rows(batch, advantages, targets), "cost_advantages": centred, "excess": each_step}

    def _cost_advantages(self, batch: Trajectory, costs: np.ndarray) -> np.ndarray:
        """[T * N], in scaled costs. The cost's scale and its critic take in the batch."""
        critic, inputs = self._cost_critic, as_rows(batch.inputs)
        self._costs.horizon_factor = self.horizon.factor
        self._costs.update(costs, batch.terminated, batch.inputs["step"])
        values = critic.predict(inputs).reshape(costs.shape).astype(np.float64)
        following = batch.next_values(
            values, critic.predict(batch.final_inputs), self.config.rollout.bootstrap_time_limits
        )
        scaled = self._costs(costs, batch.terminated)
        advantages, targets = self._cost_estimator(batch, scaled, values, following)
        self._columns["cost_explained_variance"] = explained_variance(values.ravel(), targets)
        self._columns["cost_value_loss"] = critic.fit(inputs, targets.astype(np.float32))
        return advantages if self._costs.has_seen_reward else np.zeros_like(advantages)  # or only the critic's noise


def _why_not_met(verdict: Verdict, limit: float) -> str:
    sample = verdict.sample
    if not sample.is_whole:
        longest = max(episode.length for episode in sample.episodes)
        return (
            f"an episode had not ended after {longest:,} steps, so its cost is unknown. "
            "Set env.max_episode_steps, or raise eval.max_steps if it does end."
        )
    found = f"{len(sample.played):,} episodes cost {sample.cost:.4g} on average"
    if sample.cost > limit:
        return f"{found}. Train for more steps, or raise the limit if no policy can keep it."
    if sample.cost == limit:
        return f"{found}, and no number of them can rule out a rare costlier one. Set the limit a little higher."
    return (
        f"{found}, but the limit is not shown: the true mean may be as high as {verdict.bound:.4g}. "
        "Train for more steps, which also allows more episodes."
    )
