"""The on-policy learner under a constraint: a critic of the cost, and its advantages in the policy's step."""

import copy
import dataclasses
import math
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Sequence

import numpy as np

from trpo_kfac.algorithms.constrained.checks import LAST_EPISODES, Checks
from trpo_kfac.algorithms.constrained.control import Controller, CostEstimate, relative_error
from trpo_kfac.algorithms.learner import Description
from trpo_kfac.algorithms.on_policy.learner import OnPolicyLearner
from trpo_kfac.algorithms.on_policy.value_function import ValueFunction
from trpo_kfac.config import TASK_KEYS
from trpo_kfac.config.schema import Config, RewardsConfig
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.nets.model import Rows
from trpo_kfac.rollouts.normalizers import RewardNormalizer
from trpo_kfac.rollouts.returns import explained_variance, gae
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
        self._costs = RewardNormalizer(dataclasses.replace(config, rewards=RewardsConfig()))
        self._estimate, self._controller = CostEstimate(), Controller()
        self._checks = Checks(self.agent, self._limit)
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
        unchecked = {"checked_return": math.nan, "checked_cost": math.nan, "checked_steps": self._checks.steps}
        return {**columns, **self._columns, **unchecked}

    def check(self, envs: VectorEnv, iteration: int, is_last: bool) -> Metrics:
        checks = self._checks
        if not (is_last or checks.is_due(self._timesteps)):
            return {}
        length = self._estimate.length
        check = checks.at_the_end(envs, iteration) if is_last else checks.along_the_way(envs, iteration, length)
        return {"checked_return": check.score, "checked_cost": check.cost, "checked_steps": checks.steps}

    def last_warnings(self) -> List[str]:
        cost, fallback = self._checks.latest, self._checks.fallback_iteration
        warnings = []
        if fallback is not None:
            warnings.append(
                f"the last policy was not clearly within the limit over {LAST_EPISODES} episodes, so the run's final "
                f"policy is that of iteration {fallback:,}."
            )
        if cost is not None and cost > self._limit:
            warnings.append(
                f"constraint.limit={self._limit:g} is not met: the policy's episodes cost {cost:.4g} on average. "
                "Train for more steps, or raise the limit if no policy can keep it."
            )
        if self.config.evaluation_env != self.config.env:
            warnings.append("the cost was steered on the training env, and `eval` plays another. Check its cost there.")
        return warnings

    def state(self) -> Dict[str, Any]:
        return {**super().state(), "constraint": self._constraint_state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        super().load_state(state)
        self._initial = self._constraint_state()
        self._load_constraint(state.get("constraint", self._initial))  # a resume may add one

    def load_files(self, run: Path, changed: Sequence[str]) -> bool:
        if set(changed) & {*TASK_KEYS, "constraint.cost"}:  # what it knows is of another cost
            self._load_constraint(self._initial)
        return True

    def _constraint_state(self) -> Dict[str, Any]:
        parts = {name: part.state() for name, part in self._constraint_parts().items()}
        return copy.deepcopy({**parts, "timesteps": self._timesteps})

    def _load_constraint(self, state: Dict[str, Any]) -> None:
        self._timesteps = state["timesteps"]
        for name, part in self._constraint_parts().items():
            part.load_state(copy.deepcopy(state[name]))

    def _constraint_parts(self) -> Dict[str, Any]:
        return {
            "cost_critic": self._cost_critic,
            "costs": self._costs,
            "estimate": self._estimate,
            "controller": self._controller,
            "checks": self._checks,
        }

    def _has_signal(self) -> bool:
        return super()._has_signal() or (self._is_lagrangian and self._controller.multiplier > 0)

    def _rows(self, batch: Trajectory, advantages: np.ndarray, targets: np.ndarray) -> Rows:
        costs, estimate = batch.info[str(self.config.constraint.cost_key)], self._estimate
        estimate.add(costs, batch.inputs["step"], batch.episodes)
        cost = max(estimate.value, self._checks.cautious_cost)
        error = relative_error(cost, self._limit)
        self._controller.follow(error, estimate.lag)
        cost_advantages = self._cost_advantages(batch, costs)
        if self._is_lagrangian:
            self._columns["multiplier"] = multiplier = self._controller.multiplier
            return super()._rows(batch, (advantages - multiplier * cost_advantages) / (1 + multiplier), targets)
        # A step saves less than its batch predicts, so the integral asks for the rest.
        excess = max(abs(cost), abs(self._limit)) * (error + self._controller.integral)
        each_step = np.full(len(targets), excess / (estimate.length * self._costs.scale), np.float32)
        centred = (cost_advantages - cost_advantages.mean()).astype(np.float32)
        return {**super()._rows(batch, advantages, targets), "cost_advantages": centred, "excess": each_step}

    def _cost_advantages(self, batch: Trajectory, costs: np.ndarray) -> np.ndarray:
        """[T * N], in scaled costs. The cost's scale and its critic take in the batch."""
        rules, critic, inputs = self.exploration, self._cost_critic, as_rows(batch.inputs)
        self._costs.horizon_factor = rules.horizon_factor
        self._costs.update(costs, batch.terminated, batch.inputs["step"])
        values = critic.predict(inputs).reshape(costs.shape).astype(np.float64)
        following = batch.next_values(
            values, critic.predict(batch.final_inputs), self.config.rollout.bootstrap_time_limits
        )
        scaled, ends = self._costs(costs, batch.terminated), batch.terminated | batch.truncated
        advantages = gae(scaled, values, following, ends, rules.gamma, rules.gae_lambda).ravel()
        advantages[batch.is_idle.ravel()] = 0
        targets = values.ravel() + advantages
        self._columns["cost_explained_variance"] = explained_variance(values.ravel(), targets)
        self._columns["cost_value_loss"] = critic.fit(inputs, targets.astype(np.float32))
        return advantages if self._costs.has_seen_reward else np.zeros_like(advantages)  # or only the critic's noise
