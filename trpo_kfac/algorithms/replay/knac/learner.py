"""KNAC's iteration: take in a batch, choose the schedule, and learn in rounds while the envs play the next batch."""

import math
from typing import Any, Callable, Dict, List, Optional, Sequence

import numpy as np

from trpo_kfac.algorithms.learner import Description
from trpo_kfac.algorithms.replay.knac import networks
from trpo_kfac.algorithms.replay.knac.average import PolicyAverage
from trpo_kfac.algorithms.replay.knac.behaviour import Behaviour
from trpo_kfac.algorithms.replay.knac.bias import CriticBias
from trpo_kfac.algorithms.replay.knac.critics import has_rare_reward
from trpo_kfac.algorithms.replay.knac.effort import effort_of, replay_ratio
from trpo_kfac.algorithms.replay.knac.offline import learn_from_logs
from trpo_kfac.algorithms.replay.knac.round import Drawn, Rounds, generator_names, helper_threads
from trpo_kfac.algorithms.replay.knac.sampling import BURN_IN_STEPS, segment_ages, segment_steps
from trpo_kfac.algorithms.replay.knac.schedule import Schedule, Task, schedule_at
from trpo_kfac.algorithms.replay.knac.staleness import Staleness
from trpo_kfac.algorithms.replay.learner import ReplayLearner
from trpo_kfac.algorithms.replay.segments import Segments
from trpo_kfac.config import Config
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.graph.chunks import keep_freed_memory
from trpo_kfac.messages import say
from trpo_kfac.rollouts.exploration import Exploration
from trpo_kfac.rollouts.parts import Stored
from trpo_kfac.rollouts.trajectory import Inputs, Trajectory, as_rows, input_width
from trpo_kfac.storage.logs.columns import Metrics

WARMUP_STEPS, WARMUP_SHARE = 4096, 0.1  # it learns after these steps, or after this share of a short run
NOVELTY_STEPS = 100_000  # after this many steps, a visit counts 1 / e as much


class KnacLearner(ReplayLearner):
    build_models = staticmethod(networks.build_models)

    def __init__(self, config: Config, spaces: Spaces) -> None:
        warmup = min(WARMUP_STEPS, int(WARMUP_SHARE * config.steps), config.replay.size)
        super().__init__(config, spaces, generator_names(config), warmup)
        agent = self.agent
        self._effort = effort = effort_of(config)
        at_once = min(max(config.knac.batch_size, effort.samples // segment_steps(config)), effort.samples)
        self.require_sample_memory(effort.samples, "knac.replay_ratio or knac.batch_size", at_once)
        self._average = PolicyAverage(config, agent.policy.parameters, has_learnt=not config.starts_afresh)
        self._helpers = helper_threads(config)
        with agent.runtime.graph.as_default():
            self.rounds = Rounds(agent, self.rngs, self._helpers)
            self._behaviour = Behaviour(networks.another_policy(agent, self.rngs["policy"]), agent.next_memory)
        width = input_width(config.inputs, spaces)
        visit_decay = math.exp(-config.batch_size / NOVELTY_STEPS)
        self.exploration = Exploration(config, width, generator(config.seed, "novelty"), agent.image, visit_decay)
        self._bias = CriticBias(config.env.num_envs)
        self._staleness = Staleness()
        self._has_terminated = bool(self.logged and self.logged.logs.terminations)  # any episode so far
        self._has_been_cut = False
        keep_freed_memory()

    def make_cost_critic(self) -> Stored:
        return self.rounds.signals[1]

    def describe(self) -> Description:
        config = self.config
        novelty = ", and by a bonus for novelty if the rewards give no guidance" if config.exploration.novelty else ""
        return Description(
            more_lines=self.more_lines,
            box_noise=self.box_noise,
            data=f"{self.sources}, by {replay_ratio(config):.3g} samples for each step",
            exploration=f"by sampling, with a target entropy that falls{novelty}",
            more_exploration=f"exploration.novelty={2 * config.exploration.novelty or 0.02:g}, or more steps",
            more_entropy="a higher knac.target_entropy, or more steps",
            more_history=f"inputs.stack={max(4, 2 * config.inputs.stack)}, or policy.memory=lstm",
            larger_batch="a larger knac.batch_size",
        )

    def learn_before_playing(self, progress: bool) -> None:
        """From any logs, as `offline` does. That knows no cost, no learnt reward and no recurrent cell."""
        if not self.logged or self.cost or self.reward_source.is_learnt or self.agent.next_memory:
            return
        if progress:
            say(f"Learning from the {len(self.logged):,} logged steps before it plays.")
        self.agent.load_state(learn_from_logs(self.config, self.agent.spaces, self.logged.logs))
        self._average.weight = 1.0

    def begin(self, envs: VectorEnv) -> None:
        super().begin(envs)
        if not self.rounds.updates:
            self.rounds.begin()
        self._behaviour.parameters.assign(self.rounds.policy_weights())

    def sample(self, inputs: Inputs, rng: np.random.Generator) -> Dict[str, np.ndarray]:
        return self._behaviour.sample(inputs, rng)

    def update(self, batch: Trajectory, progress: float, collect_ahead: Optional[Callable[[], None]] = None) -> Metrics:
        agent = self.agent
        played = as_rows({**batch.inputs, "action": batch.outputs["samples"]})
        predictions = agent.rewards.in_env_units(agent.q_values(played, played["action"]).mean(axis=1), played["step"])
        self.take_in(batch, progress)
        rewards = self.reward_source.rewards(batch.raw_steps, agent.rewards.gamma).reshape(batch.rewards.shape)
        episodes = self.reward_source.scored(batch.episodes)
        self._staleness.add(episodes, self.timesteps)
        self.exploration.follow(rewards, batch.inputs["vector"], episodes, progress)
        self.exploration.visit(played)
        self._has_terminated |= bool(batch.terminated.any())
        self._has_been_cut |= bool((batch.truncated & ~batch.terminated).any())
        schedule = self._schedule(progress)
        agent.rewards.horizon_factor = schedule.horizon_factor
        self._bias.add(batch._replace(rewards=rewards), predictions.reshape(rewards.shape), schedule.gamma)

        columns = self.rounds.empty_columns
        if self.has_enough_steps:
            columns = self._learn_while_playing(schedule, collect_ahead)
            self._average.keep_at_marks(progress)
        return {
            **columns,
            "gamma": schedule.gamma,
            "q_mean": float(predictions.mean()),
            "q_bias": self._bias.value,
            "recent_share": schedule.recent_share,
            "pessimism": schedule.pessimism,
            "temperature": self.rounds.policy_updater.temperature,
            "novelty_weight": self.exploration.novelty_weight,
            "updates": self.rounds.updates,
            "replay_steps": len(self.buffer),
            **self.part_columns,
        }

    def spare_policies(self) -> List[np.ndarray]:
        """There are none under a limit, because only a policy that has passed its checks may end such a run."""
        if self.cost or not self.rounds.updates:
            return []
        return [self.rounds.policy_weights(), *reversed(self._average.earlier)]

    def draw_segments(self, recent_share: float) -> Segments:
        """For one round. A recurrent cell begins from the state that was stored, some steps before each segment."""
        envs = self.config.env.num_envs
        rows = len(self.buffer) // envs
        length = min(segment_steps(self.config), rows)
        burn_in = min(BURN_IN_STEPS, rows - length) if self.agent.next_memory else 0
        reach = (burn_in + length - 1) * envs
        count = math.ceil(self._effort.samples / length)
        ages = segment_ages(count, len(self.buffer) - reach, recent_share, self.rngs["replay"])
        first = self.buffer.added - reach - 1 - ages
        segments = self.segments(first, burn_in + length)
        if self.rounds.encoder and self.agent.next_memory:
            segments = self.rounds.encoder.with_states(segments, self.buffer.get("memory", first))
        return segments.without_first(burn_in)

    def state(self) -> Dict[str, Any]:
        return {
            "has_terminated": self._has_terminated,
            "has_been_cut": self._has_been_cut,
            "average": self._average.state(),
            "exploration": self.exploration.state(),
            "bias": self._bias.state(),
            "staleness": self._staleness.state(),
            **self.rounds.state(),
            **super().state(),
        }

    def load_state(self, state: Dict[str, Any]) -> None:
        self._has_terminated = state["has_terminated"]
        self._has_been_cut = state["has_been_cut"]
        self._average.load_state(state["average"])
        self.exploration.load_state(state["exploration"])
        self._bias.load_state(state["bias"])
        self._staleness.load_state(state["staleness"])
        self.rounds.load_state(state)
        super().load_state(state)

    def inherit(self, state: Dict[str, Any], timesteps: int, changed: Sequence[str]) -> None:
        """The staleness stays behind with the buffer."""
        super().inherit({**state, "staleness": self._staleness.state()}, timesteps, changed)

    def close(self) -> None:
        if self._helpers:
            self._helpers.shutdown()
        super().close()

    def _schedule(self, progress: float) -> Schedule:
        task = Task.of(self.agent, self._has_terminated, self._has_been_cut, max(self.trend.lengths, default=0))
        task = task._replace(staleness=self._staleness.value)
        return schedule_at(self.config, progress, self.timesteps, self.inherited_steps, task, self._effort.multiple)

    def _learn_while_playing(self, schedule: Schedule, collect_ahead: Optional[Callable[[], None]]) -> Metrics:
        """The policy that plays changes only after both have finished, so the run doesn't depend on `threads`."""
        learning = self._helpers.submit(self._learn_in_rounds, schedule) if self._helpers else None
        try:
            if collect_ahead:
                collect_ahead()
        finally:
            columns = learning.result() if learning else self._learn_in_rounds(schedule)
        self._behaviour.parameters.assign(self.rounds.policy_weights())
        return columns

    def _learn_in_rounds(self, schedule: Schedule) -> Metrics:
        return self.rounds.learn(lambda: self._draw(schedule), self._effort.rounds, self._average.take_in)

    def _draw(self, schedule: Schedule) -> Drawn:
        segments = self.draw_segments(schedule.recent_share)
        if math.isfinite(schedule.delta) and has_rare_reward(segments.rewards, segments.continues):
            schedule = schedule._replace(delta=math.inf)
        novelty = self.exploration.bonus(as_rows(segments.next_inputs)).reshape(segments.rewards.shape)
        segments = segments._replace(rewards=segments.rewards + novelty / schedule.horizon_factor)
        if not self.cost:
            return Drawn(segments, schedule)
        costs = self.cost.scaled(segments.raw_steps["cost"], segments.raw_steps)
        return Drawn(segments, schedule, costs, self.cost.multiplier)
