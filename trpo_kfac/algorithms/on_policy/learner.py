"""The on-policy learner: values, shaped rewards and advantages, and then the critic's fit and the policy's step."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Dict, Optional, Tuple

import numpy as np

from trpo_kfac.algorithms.learner import Description, Learner, construct
from trpo_kfac.algorithms.on_policy import description, networks
from trpo_kfac.algorithms.on_policy.advantages import AdvantageEstimator, CostCritic
from trpo_kfac.algorithms.on_policy.algorithm import Algorithm, UpdateStats, as_metrics
from trpo_kfac.algorithms.on_policy.critic import Critic, CriticStats
from trpo_kfac.algorithms.on_policy.objective import Measurement, Objective
from trpo_kfac.algorithms.on_policy.paper.filters import stepwise_rewards
from trpo_kfac.algorithms.on_policy.refit import Refit
from trpo_kfac.config import Config, import_object
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.messages import InputError, RunError
from trpo_kfac.nets.building import over_sequences
from trpo_kfac.nets.model import Model, Rows
from trpo_kfac.optim.arithmetic import all_finite, without_float_warnings
from trpo_kfac.rollouts.exploration import Exploration
from trpo_kfac.rollouts.horizon import Horizon
from trpo_kfac.rollouts.normalizers import AdvantageNormalizer
from trpo_kfac.rollouts.returns import RunningExplainedVariance
from trpo_kfac.rollouts.trajectory import Trajectory, as_rows, as_sequences, input_width
from trpo_kfac.rollouts.trend import Trend
from trpo_kfac.storage.logs.columns import Metrics, with_own_columns
from trpo_kfac.system.cores import thread_count

HEAD_START_STEPS = 20_000  # over which a new critic catches up with a clone
MOST_NARROWING = 2.0  # of a clone's log standard deviation, below that of a new policy


class OnPolicyLearner(Learner):
    build_models = staticmethod(networks.build_models)

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces, ["policy", "critic"])
        agent = self.agent
        width = input_width(config.inputs, spaces)
        self.exploration = Exploration(config, width, generator(config.seed, "novelty"), agent.image)
        # The run's advice reads this trend, and a learnt return would mislead it. So it then stays empty.
        self.trend = Trend() if config.learns_reward else self.exploration.trend
        self.horizon = Horizon(config)
        self._normalizer = AdvantageNormalizer(config.rollout.advantage_decay)
        self._explained = RunningExplainedVariance()
        self._cost_critic: Optional[CostCritic] = None
        self._head_start = 0  # in steps of the env
        self._helper = ThreadPoolExecutor(1) if thread_count(config.threads) > agent.threads else None
        with agent.runtime.graph.as_default():
            sequence_steps = min(config.rollout.sequence_steps, config.rollout.steps)
            self._models = models = over_sequences(agent.models, sequence_steps)
            self._objective = Objective(models, config)
            self._algorithm = _make_algorithm(config, self._objective, self.rngs["policy"])
            self._critic = None if config.critic.shared else Critic(config, models.critic, self.rngs["critic"])
            refit = Refit(agent.critic, self._critic) if self._critic and config.critic.refit else None
            self.estimator = AdvantageEstimator(agent, self._objective, self.horizon, refit)

    def make_cost_critic(self) -> CostCritic:
        self._cost_critic = CostCritic(self.agent, self._objective, self.horizon, self.add_generator("cost critic"))
        return self._cost_critic

    def adopt_policy_without_critics(self) -> None:
        """A new critic would undo a good policy, so the policy's steps grow from 0.

        A clone of a deterministic expert has almost no noise, and would never explore. So it gets some.
        """
        self._head_start = min(HEAD_START_STEPS, self.config.steps // 2) if self._critic else 0
        parameters = self.agent.policy.parameters
        weights = parameters.split(parameters.values)
        for name in weights:
            if name.endswith("log_std/value"):
                weights[name] = np.maximum(weights[name], self.config.policy.log_std - MOST_NARROWING)
        parameters.assign(parameters.join(weights))

    def describe(self) -> Description:
        return description.describe(self.agent)._replace(more_lines=self.more_lines)

    def update(self, batch: Trajectory, progress: float, collect_ahead: Optional[Callable[[], None]] = None) -> Metrics:
        values, next_values = self.values(batch)
        rewards = self.shape_rewards(batch, progress)
        advantages, targets = self.estimator(batch, rewards, values, next_values)
        rows = self._rows(batch, advantages, targets)

        critic_result = self._begin_critic(rows, advantages, progress)
        try:
            stats, measured = self._update_policy(rows, progress)
            if not self.config.inputs.update_every_step:
                self.agent.observations.update(as_rows(batch.observations)["vector"])
            # Acting needs the critic only to move its recurrent state on.
            if collect_ahead and self._helper and self._critic and not self._models.critic.memory:
                collect_ahead()
        finally:
            critic_stats = critic_result()

        columns = {
            "explained_variance": self._explained.update(values.ravel(), targets),
            **measured._asdict(),
            **{name: stats.pop(name) for name in UpdateStats._fields},
            **critic_stats._asdict(),
            "advantage_std": float(advantages.std()),
            "gamma": self.horizon.gamma,
            "gae_lambda": self.estimator.gae_lambda,
            "novelty_weight": self.exploration.novelty_weight,
        }
        columns = with_own_columns(columns, stats, f"algo={self.config.algo}")
        return {**columns, **(self._cost_critic.columns if self._cost_critic else {}), **self.part_columns}

    def values(self, batch: Trajectory) -> Tuple[np.ndarray, np.ndarray]:
        """The values [T, N] of each step's observation, and of what that step led to. It changes nothing."""
        known = batch.outputs.get("old_values")
        values = self.agent.value(as_rows(batch.inputs)) if known is None else known.astype(np.float64)
        final_values = self.agent.value(batch.final_inputs)
        if not all_finite(values, final_values):
            raise RunError(
                "The critic's predictions overflowed. Lower critic.learning_rate, or keep inputs.normalize on."
            )
        return self.estimator.by_step(batch, values, final_values)

    def shape_rewards(self, batch: Trajectory, progress: float) -> np.ndarray:
        """The rewards [T, N], scaled and with any novelty bonus.

        It first updates the reward's source and scale, the exploration bonuses and the horizon with the batch.
        """
        source = self.reward_source
        source.fit(batch.raw_steps)
        rewards = source.rewards(batch.raw_steps, self.horizon.gamma).reshape(batch.rewards.shape)
        self.exploration.follow(rewards, batch.inputs["vector"], source.scored(batch.episodes), progress)
        self.horizon.follow(batch.inputs["step"], batch.terminated, batch.truncated)
        scaled = self._scaled(rewards, batch.terminated, batch.inputs["step"])
        self.agent.follow_steps(batch.observations["vector"], batch.inputs["step"])
        bonus = self.exploration.visit(as_rows(batch.inputs)).reshape(rewards.shape)
        return scaled + bonus / self.horizon.factor

    def state(self) -> Dict[str, Any]:
        return {
            "algorithm": self._algorithm.state(),
            "critic": self._critic.state() if self._critic else None,
            "exploration": {**self.exploration.state(), **self.horizon.state()},
            "late_effects": self.estimator.state(),
            "explained_variances": self._explained.variances,
            "advantage_spread": self._normalizer.usual_spread,
            **({"head_start": self._head_start} if self._head_start else {}),
            **super().state(),
        }

    def load_state(self, state: Dict[str, Any]) -> None:
        super().load_state(state)
        self._algorithm.load_state(state["algorithm"])
        if self._critic:
            self._critic.load_state(state["critic"])
        self.exploration.load_state(state["exploration"])
        self.horizon.load_state(state["exploration"])
        self.estimator.load_state(state["late_effects"])
        self._normalizer.usual_spread = state["advantage_spread"]
        self._explained.variances = state["explained_variances"]
        self._head_start = state.get("head_start", 0)

    def close(self) -> None:
        if self._helper:
            self._helper.shutdown()
        super().close()

    def _scaled(self, rewards: np.ndarray, terminated: np.ndarray, steps: np.ndarray) -> np.ndarray:
        normalizer = self.agent.rewards
        normalizer.horizon_factor = self.horizon.factor
        if self.config.rewards.update_every_step:
            return stepwise_rewards(normalizer, rewards, terminated, steps)
        normalizer.update(rewards, terminated, steps)
        return normalizer(rewards, terminated)

    def _rows(self, batch: Trajectory, advantages: np.ndarray, targets: np.ndarray) -> Rows:
        """The batch as the algorithm and the critic get it. Under a constraint, it also updates the cost."""
        rows = as_rows({**batch.inputs, **batch.outputs})
        if self.cost:
            cost_advantages = self._cost_advantages(batch)
            if self.cost.is_lagrangian:
                advantages = (advantages - self.cost.multiplier * cost_advantages) / (1 + self.cost.multiplier)
            else:
                rows["cost_advantages"] = _float32(cost_advantages - cost_advantages.mean())
                rows["excess"] = np.full(len(targets), self.cost.excess, np.float32)
        rows.update(advantages=self._standardized(advantages), targets=_float32(targets))
        if self.config.exploration.entropy:
            rows["entropy_weight"] = np.full(len(targets), self.exploration.entropy_weight, np.float32)
        if self.config.exploration.barrier:
            rows["barrier_weight"] = np.full(len(targets), self.exploration.barrier_weight, np.float32)
        if "mask" in rows and not rows["mask"].all():
            self.agent.is_masked = True
        return rows

    def _cost_advantages(self, batch: Trajectory) -> np.ndarray:
        """Update the cost and its critic with the batch, and return the advantages [T * N] of the scaled costs."""
        assert self.cost and self._cost_critic
        self.cost.fit(batch)
        advantages = self._cost_critic.fit(batch, self.cost.scaled(batch.info[self.cost.key].ravel(), batch.raw_steps))
        # Before the first cost, they are only the critic's noise.
        return advantages if self.cost.normalizer.has_seen_reward else np.zeros_like(advantages)

    def _begin_critic(self, rows: Rows, advantages: np.ndarray, progress: float) -> Callable[[], CriticStats]:
        """Start the critic's fit on another core, and return a function that waits for it.

        With no other core, that function does the fit. The result is the same, because a separate critic shares no
        weights and no random numbers with the policy.
        """
        if self._critic is None:
            return lambda: CriticStats(value_loss=0.5 * float(np.mean(advantages**2)))
        model = self._models.critic
        inputs = self.agent.critic_inputs(rows)
        batch = self._batch_for(model, {name: inputs[name] for name in [*model.inputs, "targets"]})
        fit = functools.partial(self._critic.fit, batch, progress)
        if self._helper is None:
            return fit
        return self._helper.submit(fit).result

    def _batch_for(self, model: Model, rows: Rows) -> Rows:
        return as_sequences(rows, self.config.env.num_envs, model.sequence_steps) if model.memory else rows

    def _standardized(self, advantages: np.ndarray) -> np.ndarray:
        avoids_cost = self.cost and self.cost.multiplier > 0
        if not (self.agent.rewards.has_seen_reward or self.exploration.novelty_weight or avoids_cost):
            return np.zeros(len(advantages), np.float32)  # they are only the critic's noise
        rollout = self.config.rollout
        floor = rollout.advantage_floor / self.horizon.factor
        return _float32(self._normalizer.update(advantages, floor) if rollout.standardize_advantages else advantages)

    def _update_policy(self, rows: Rows, progress: float) -> Tuple[Metrics, Measurement]:
        """Have the algorithm step, unless all advantages are 0. A step whose outputs overflow is undone."""
        rows = self._objective.with_old_policy(self._batch_for(self._models.policy, rows))
        parameters = self._objective.parameters
        before = parameters.values
        has_signal = self.config.policy.losses or any(rows[name].any() for name in rows if name.endswith("advantages"))
        stats = as_metrics(self._algorithm.update(rows, progress) if has_signal else UpdateStats())
        steps_so_far = progress * (self.inherited_steps + self.config.steps) + self.config.batch_size
        if steps_so_far < self._head_start:
            parameters.assign(before + (steps_so_far / self._head_start) ** 2 * (parameters.values - before))
        measured = self._objective.measure(rows)
        if not np.isfinite([measured.kl, measured.entropy]).all():  # finite weights, but their outputs overflow
            parameters.assign(before)
            stats.update(step_size=0.0, rejected_steps=1, non_finite_steps=max(stats["non_finite_steps"], 1))
            measured = self._objective.measure(rows)
        return {**stats, **self._objective.loss_columns(rows)}, measured


def _make_algorithm(config: Config, objective: Objective, rng: np.random.Generator) -> Algorithm:
    kind = import_object(config.algorithm.policy_step(config))
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise InputError(f"algo={config.algo} must name a subclass of trpo_kfac.algorithms.Algorithm.")
    return construct(kind, config, [objective, rng], config.algo_kwargs)


@without_float_warnings
def _float32(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)
