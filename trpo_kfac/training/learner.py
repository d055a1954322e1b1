"""From an on-policy batch to better weights: returns, the critic's fit, the policy's update, and the normalisers."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Dict, Optional, Tuple

import numpy as np

from trpo_kfac.agents.actor import Actor
from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.base import UpdateStats, as_metrics
from trpo_kfac.algorithms.critic import Critic, CriticStats
from trpo_kfac.algorithms.factory import make_algorithm
from trpo_kfac.algorithms.objective import Measurement, Objective
from trpo_kfac.cluster.cores import usable_cores
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages.errors import RunError
from trpo_kfac.nets.factory import over_sequences
from trpo_kfac.nets.model import Model, Rows
from trpo_kfac.optim.arithmetic import all_finite, without_float_warnings
from trpo_kfac.rollouts.exploration import Exploration
from trpo_kfac.rollouts.inputs import input_width
from trpo_kfac.rollouts.normalizers import AdvantageNormalizer
from trpo_kfac.rollouts.returns import explained_variance, gae
from trpo_kfac.rollouts.trajectory import Trajectory, as_rows, as_sequences
from trpo_kfac.training.base_learner import BaseLearner
from trpo_kfac.training.columns import Metrics, with_own_columns


class Learner(BaseLearner):
    def __init__(self, agent: Agent) -> None:
        self.agent, self._config = agent, agent.config
        self._rngs = {name: generator(self._config.seed, name) for name in ("actions", "policy", "critic")}
        width = input_width(self._config.inputs, agent.spaces)
        self.exploration = Exploration(self._config, width, generator(self._config.seed, "novelty"))
        self.trend = self.exploration.trend
        self._normalizer = AdvantageNormalizer(self._config.rollout.advantage_decay)
        self._helper = ThreadPoolExecutor(1) if (self._config.threads or usable_cores()) > agent.threads else None
        with agent.runtime.graph.as_default():
            rollout = self._config.rollout
            self._models = models = over_sequences(agent.models, min(rollout.sequence_steps, rollout.steps))
            self._objective = Objective(models, self._config)
            self._algorithm = make_algorithm(self._config, self._objective, self._rngs["policy"])
            shared = self._config.critic.shared
            self._critic = None if shared else Critic(self._config, models.critic, self._rngs["critic"])
        agent.runtime.start()

    def actor(self, envs: VectorEnv) -> Actor:
        return Actor(self.agent, envs.num_envs, self._rngs["actions"], envs)

    def update(self, batch: Trajectory, progress: float, meanwhile: Optional[Callable[[], None]] = None) -> Metrics:
        self.exploration.follow(batch.rewards, batch.episodes, progress)
        values, advantages = self.advantages(batch)
        targets = values + advantages
        rows = as_rows({**batch.inputs, **batch.outputs})
        rows.update(advantages=self._standardized(advantages), targets=_float32(targets))
        if self._config.exploration.entropy:
            rows["entropy_weight"] = np.full(len(targets), self.exploration.entropy_weight, np.float32)
        if "mask" in rows and not rows["mask"].all():
            self.agent.is_masked = True
        critic_result = self._begin_critic(rows, advantages)
        try:
            policy_rows = self._objective.with_old_policy(self._batch_for(self._models.policy, rows))
            stats, measured = self._update_policy(policy_rows, progress)
            if not self._config.inputs.update_every_step:
                self.agent.observations.update(as_rows(batch.observations)["vector"])
            if meanwhile and self._helper and self._critic and not self._models.critic.memory:  # acting moves that on
                meanwhile()
        finally:
            critic_stats = critic_result()
        columns = {
            "explained_variance": explained_variance(values, targets),
            **measured._asdict(),
            **{name: stats.pop(name) for name in UpdateStats._fields},
            **critic_stats._asdict(),
            "advantage_std": float(advantages.std()),
            "gamma": self.exploration.gamma,
            "novelty_weight": self.exploration.novelty_weight,
        }
        return with_own_columns(columns, stats, f"algo={self._config.algo}")

    def advantages(self, batch: Trajectory) -> Tuple[np.ndarray, np.ndarray]:
        """Values and advantages [T * N] in the learner's units, after the reward scale has taken in this batch."""
        config, agent, exploration = self._config, self.agent, self.exploration
        inputs, known = as_rows(batch.inputs), batch.outputs.get("old_values")
        values = (agent.value(inputs) if known is None else known.astype(np.float64)).reshape(batch.rewards.shape)
        final_values = agent.value(batch.final_inputs)
        if not all_finite(values, final_values):
            raise RunError(
                "The critic's predictions overflowed. Lower critic.learning_rate, or keep inputs.normalize on."
            )
        agent.rewards.stretch = exploration.stretch
        rewards = agent.rewards.take_in(batch.rewards, batch.discounted_sums)
        rewards += exploration.bonus(inputs["vector"]).reshape(rewards.shape) / exploration.stretch
        following = batch.next_values(values, final_values, config.rollout.bootstrap_time_limits)
        ends = batch.terminated | batch.truncated
        advantages = gae(rewards, values, following, ends, exploration.gamma, exploration.gae_lambda)
        return values.ravel(), advantages.ravel()

    def state(self) -> Dict[str, Any]:
        return {
            "algorithm": self._algorithm.state(),
            "critic": self._critic.state() if self._critic else None,
            "exploration": self.exploration.state(),
            "advantage_spread": self._normalizer.usual_spread,
            "rng": {name: rng.bit_generator.state for name, rng in self._rngs.items()},
        }

    def load_state(self, state: Dict[str, Any]) -> None:
        self._algorithm.load_state(state["algorithm"])
        if self._critic:
            self._critic.load_state(state["critic"])
        if "exploration" in state:  # not in runs with a config of version 1 that no later release has resumed
            self.exploration.load_state(state["exploration"])
        self._normalizer.usual_spread = state.get("advantage_spread", 0.0)  # older checkpoints have none
        for name, rng in self._rngs.items():
            rng.bit_generator.state = state["rng"][name]

    def close(self) -> None:
        if self._helper:
            self._helper.shutdown()

    def _begin_critic(self, rows: Rows, errors: np.ndarray) -> Callable[[], CriticStats]:
        """A separate critic shares no weights and no random numbers with the policy, so another core can fit it."""
        if self._critic is None:
            return lambda: CriticStats(value_loss=0.5 * float(np.mean(errors**2)))
        model, inputs = self._models.critic, self.agent.critic_inputs(rows)
        batch = self._batch_for(model, {name: inputs[name] for name in [*model.inputs, "targets"]})
        fit = functools.partial(self._critic.fit, batch)
        if self._helper is None:
            return fit
        return self._helper.submit(fit).result

    def _batch_for(self, model: Model, rows: Rows) -> Rows:
        return as_sequences(rows, self._config.env.num_envs, model.sequence_steps) if model.memory else rows

    def _standardized(self, advantages: np.ndarray) -> np.ndarray:
        if not (self.agent.rewards.has_seen_reward or self.exploration.novelty_weight):  # only the critic's noise
            return np.zeros(len(advantages), np.float32)
        rollout = self._config.rollout
        floor = rollout.advantage_floor / self.exploration.stretch
        return _float32(self._normalizer.take_in(advantages, floor) if rollout.standardize_advantages else advantages)

    def _update_policy(self, rows: Rows, progress: float) -> Tuple[Metrics, Measurement]:
        parameters = self._objective.parameters
        before = parameters.values
        stats = as_metrics(self._algorithm.update(rows, progress) if rows["advantages"].any() else UpdateStats())
        measured = self._objective.measure(rows)
        if not np.isfinite([measured.kl, measured.entropy]).all():  # finite weights, but their outputs overflow
            parameters.assign(before)
            stats.update(step_size=0.0, rejected_steps=1, non_finite_steps=max(stats["non_finite_steps"], 1))
            measured = self._objective.measure(rows)
        return stats, measured


@without_float_warnings
def _float32(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)
