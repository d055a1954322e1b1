"""KNAC's iteration: draw segments, compute their targets once, fit the critics, and then improve the policy."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Dict, Iterable, List, Optional, Tuple

import numpy as np

from trpo_kfac.agents.actor import Actor
from trpo_kfac.algorithms.learner import Description
from trpo_kfac.algorithms.replay.buffer import Segments
from trpo_kfac.algorithms.replay.knac import networks
from trpo_kfac.algorithms.replay.knac.average import PolicyAverage
from trpo_kfac.algorithms.replay.knac.behaviour import Behaviour
from trpo_kfac.algorithms.replay.knac.bias import CriticBias
from trpo_kfac.algorithms.replay.knac.bonus import NoveltyBonus
from trpo_kfac.algorithms.replay.knac.critics import CriticFit, has_rare_reward
from trpo_kfac.algorithms.replay.knac.dynamics import DynamicsFit
from trpo_kfac.algorithms.replay.knac.effort import ROUND_STEPS, effort_of, replay_ratio
from trpo_kfac.algorithms.replay.knac.encoding import EncoderFit
from trpo_kfac.algorithms.replay.knac.improvement import Improvement, PolicyStats
from trpo_kfac.algorithms.replay.knac.sampling import SEGMENT_STEPS, played_rows, segment_ages
from trpo_kfac.algorithms.replay.knac.schedule import Schedule, Task, schedule_at
from trpo_kfac.algorithms.replay.knac.targets import lambda_returns
from trpo_kfac.algorithms.replay.learner import ReplayLearner
from trpo_kfac.config import Config
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.graph.chunks import keep_freed_memory
from trpo_kfac.nets.building import TWINS
from trpo_kfac.nets.model import Rows, q_function, take
from trpo_kfac.optim.arithmetic import without_float_warnings
from trpo_kfac.rollouts.returns import explained_variance
from trpo_kfac.rollouts.trajectory import Trajectory, as_rows, input_width
from trpo_kfac.storage.logs.columns import Metrics
from trpo_kfac.system.cores import usable_cores

WARMUP_STEPS, WARMUP_SHARE = 4096, 0.1  # it learns after these steps, or after this share of a short run
CRITIC_STEPS_PER_POLICY_STEP = 4
FEATURE_PASSES = 2  # of the critics over encoded images: a pass costs little beside the encoder's
AVERAGING = 0.1  # the weight of the latest ROUND_STEPS in the average that is the agent's policy
_COUNTS = ("non_finite_steps", "critic_non_finite_steps")
_BEFORE_LEARNING = {
    "explained_variance": math.nan,
    **PolicyStats()._asdict(),
    "value_loss": math.nan,
    "critic_non_finite_steps": 0,
}


class KnacLearner(ReplayLearner):
    build_models = staticmethod(networks.build_models)

    def __init__(self, config: Config, spaces: Spaces) -> None:
        warmup = min(WARMUP_STEPS, int(WARMUP_SHARE * config.steps), config.replay.size)
        super().__init__(config, spaces, ["policy", "replay", "encoder", "dynamics", *TWINS], warmup)
        self._effort = effort = effort_of(config)
        at_once = min(max(config.knac.batch_size, effort.samples // SEGMENT_STEPS), effort.samples)
        self.require_sample_memory(effort.samples, "knac.replay_ratio or knac.batch_size", at_once)
        decay = (1 - AVERAGING) ** (config.batch_size / effort.rounds / ROUND_STEPS)
        self._average = PolicyAverage(self.agent.policy.parameters, decay, has_learnt=not config.starts_afresh)
        with self.agent.runtime.graph.as_default():
            averages = networks.another_twins(self.agent, self.rngs["policy"])
            self.improvement = Improvement(self.agent, averages, self.rngs["policy"])
            self._behaviour = Behaviour(networks.another_policy(self.agent, self.rngs["policy"]))
            twins = networks.fitted_twins(self.agent)
            self._critics = {
                name: CriticFit(config, twin, average, self.rngs[name])
                for name, twin, average in zip(TWINS, twins, averages)
            }
            self._q_values = q_function(twins)
            self._dynamics = self._new_dynamics_fit()
            encoder = self.agent.models.encoder
            self._encoder = encoder and EncoderFit(self.agent, encoder, self.rngs["encoder"])
        # Together, these are the weights of a whole policy.
        self._trained = [each.parameters for each in (encoder, self.improvement.policy) if each]
        width = input_width(config.inputs, spaces)
        self._bonus = NoveltyBonus(config, width, generator(config.seed, "novelty"), self.agent.image)
        self._bias = CriticBias(config.env.num_envs)
        self._has_terminated = self._has_been_cut = False  # any episode so far
        self.updates = 0
        # One thread leads the update while the caller's plays the envs, and it hands work to the other two.
        self._helpers = ThreadPoolExecutor(3) if (config.threads or usable_cores()) > 1 else None
        keep_freed_memory()

    def describe(self) -> Description:
        config = self.config
        novelty = ", and by a bonus for novelty if the rewards give no guidance" * bool(config.exploration.novelty)
        return Description(
            more_lines=self.more_lines,
            box_noise=self.box_noise,
            data=f"a replay buffer of the last {config.replay.size:,} steps, {replay_ratio(config):.3g} times each",
            exploration=f"by sampling, with a target entropy that falls{novelty}",
            more_exploration=f"exploration.novelty={2 * config.exploration.novelty or 0.02:g}, or more steps",
            more_entropy="more steps, over which the target entropy falls more slowly",
            more_history=f"inputs.stack={max(4, 2 * config.inputs.stack)}",
            larger_batch="a larger knac.batch_size",
        )

    def actor(self, envs: VectorEnv) -> Actor:
        if not self.updates:  # here, so that it starts from the weights of `init_from` too
            policy = self.agent.policy.parameters
            weights = policy.split(policy.values)
            for part in self._trained:
                part.assign(part.join({name: weights[name] for name in part.network.variables}))
            for critic in self._critics.values():
                critic.begin()
            if self._dynamics:
                self._dynamics.begin()
        self._behaviour.parameters.assign(self._trained_weights())
        actor = super().actor(envs)
        actor.sample = self._behaviour.sample
        return actor

    def update(self, batch: Trajectory, progress: float, collect_ahead: Optional[Callable[[], None]] = None) -> Metrics:
        agent, played = self.agent, as_rows({**batch.inputs, "action": batch.outputs["samples"]})
        predictions = agent.rewards.in_env_units(agent.q_values(played, played["action"]).mean(axis=1), played["step"])
        self.take_in(batch, progress)
        self._bonus.follow(batch, progress)
        self._has_terminated |= bool(batch.terminated.any())
        self._has_been_cut |= bool((batch.truncated & ~batch.terminated).any())
        agent.is_masked |= "mask" in played and not played["mask"].all()
        schedule = self._schedule(progress)
        agent.rewards.horizon_factor = schedule.horizon_factor
        self._bias.add(batch, predictions.reshape(batch.rewards.shape), schedule.gamma)

        if self.has_enough_steps:
            columns = self._learn_while_playing(schedule, collect_ahead)
            self._average.keep_at_marks(progress)
        else:
            columns = {**_BEFORE_LEARNING, **({"model_error": math.nan} if self._dynamics else {})}
        return {
            **columns,
            "gamma": schedule.gamma,
            "q_mean": float(predictions.mean()),
            "q_bias": self._bias.value,
            "pessimism": schedule.pessimism,
            "temperature": self.improvement.temperature,
            "novelty_weight": self._bonus.weight,
            "updates": self.updates,
            "replay_steps": len(self.buffer),
        }

    def spare_policies(self) -> List[np.ndarray]:
        return [self._trained_weights(), *reversed(self._average.earlier)] if self.updates else []

    def draw_segments(self) -> Segments:
        envs = self.config.env.num_envs
        length = min(SEGMENT_STEPS, len(self.buffer) // envs)
        starts = len(self.buffer) - (length - 1) * envs  # the steps that a whole segment follows
        ages = segment_ages(math.ceil(self._effort.samples / length), starts, self.rngs["replay"])
        first = self.buffer.added - (length - 1) * envs - 1 - ages
        return self.buffer.segments(first, length, self.agent.is_masked)

    def with_predictions(self, segments: Segments) -> Segments:
        """Those of any model, for the actions that were played."""
        if not self._dynamics:
            return segments
        rows = [take(segments.inputs, t) for t in range(len(segments.rewards))]
        predictions = np.stack(self._map(self._dynamics.predict, rows))
        return segments._replace(inputs={**segments.inputs, "predictions": predictions})

    @without_float_warnings
    def targets(self, segments: Segments, schedule: Schedule) -> np.ndarray:
        """Soft lambda-returns [L, S], from the present critics and policy."""
        improvement, length = self.improvement, len(segments.rewards)

        def evaluate(job: Tuple[int, Rows]) -> np.ndarray:
            """The next states' values, entropy bonuses and baselines [3, S], in one row of the segments."""
            t, next_states = job
            values = improvement.values(next_states, schedule)
            if self._has_terminated or t + 1 == length:
                return np.vstack([values, values[0]])
            played = take(segments.inputs, t + 1)
            return np.vstack([values, self._mean_q(played)])

        jobs = [(t, improvement.with_noise(take(segments.next_inputs, t))) for t in range(length)]
        values, entropy_bonuses, baselines = np.stack(self._map(evaluate, jobs), axis=1)
        next_values = (values + entropy_bonuses) * segments.continues
        returns = lambda_returns(
            segments.rewards, next_values, baselines, segments.ends, schedule.gamma, schedule.trace_decay
        )
        return returns.astype(np.float32)

    def state(self) -> Dict[str, Any]:
        parts = {name: part.state() for name, part in self._parts().items()}
        ends = {"has_terminated": self._has_terminated, "has_been_cut": self._has_been_cut}
        return {**ends, "updates": self.updates, "average": self._average.state(), **parts, **super().state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._has_terminated, self.updates = state["has_terminated"], state["updates"]
        self._has_been_cut = state["has_been_cut"]
        self._average.load_state(state["average"])
        for name, part in self._parts().items():
            part.load_state(state[name])
        super().load_state(state)

    def close(self) -> None:
        if self._helpers:
            self._helpers.shutdown()
        super().close()

    def _new_dynamics_fit(self) -> Optional[DynamicsFit]:
        average, rng = self.agent.models.dynamics, self.rngs["dynamics"]
        return DynamicsFit(self.config, networks.another_dynamics(self.agent, rng), average, rng) if average else None

    def _parts(self) -> Dict[str, Any]:
        parts: Dict[str, Any] = {
            "policy": self.improvement,
            **self._critics,
            "novelty": self._bonus,
            "bias": self._bias,
        }
        if self._encoder:
            parts["encoder"] = self._encoder.optimizer
        if self._dynamics:
            parts["dynamics"] = self._dynamics
        return parts

    def _schedule(self, progress: float) -> Schedule:
        can_end_early = self._has_terminated and not self.agent.rewards.fixed_length.value
        longest = max(self.trend.lengths, default=0)
        task = Task(self.agent.spaces.action.is_continuous, can_end_early, self._has_been_cut, longest)
        timesteps = self.timesteps + self.inherited_steps
        return schedule_at(self.config, progress, timesteps, task, self._effort.multiple)

    def _learn_while_playing(self, schedule: Schedule, collect_ahead: Optional[Callable[[], None]]) -> Metrics:
        """The policy that plays changes only after both have finished, so the run doesn't depend on `threads`."""
        learning = self._helpers.submit(self._learn_in_rounds, schedule) if self._helpers else None
        try:
            if collect_ahead:
                collect_ahead()
        finally:
            columns = learning.result() if learning else self._learn_in_rounds(schedule)
        self._behaviour.parameters.assign(self._trained_weights())
        return columns

    def _learn_in_rounds(self, schedule: Schedule) -> Metrics:
        """The columns are the rounds' means, and for counts their sums."""
        rounds = []
        for _ in range(self._effort.rounds):
            rounds.append(self._learn(schedule))
            self._average.take_in(self._trained_weights())
        totals = {name: sum(each[name] for each in rounds) for name in rounds[0]}
        return {name: total if name in _COUNTS else total / len(rounds) for name, total in totals.items()}

    @without_float_warnings
    def _learn(self, schedule: Schedule) -> Metrics:
        size, rng = self.config.knac.batch_size, self.rngs["replay"]
        drawn = self.draw_segments()
        if math.isfinite(schedule.delta) and has_rare_reward(drawn.rewards, drawn.continues):
            schedule = schedule._replace(delta=math.inf)
        drawn = self._with_bonus(drawn, schedule)
        segments = self._encoder.encoded(drawn) if self._encoder else drawn
        model_columns, failures = {}, 0
        if self._dynamics:
            model_fit = self._dynamics.fit(segments, self.agent.rewards.scale, schedule.critic_share)
            model_columns, failures = {"model_error": model_fit.loss}, model_fit.non_finite_steps
        segments = self.with_predictions(segments)
        targets = self.targets(segments, schedule)
        samples = played_rows(segments, targets)
        total, passes = len(samples["targets"]), FEATURE_PASSES if self._encoder else 1
        steps = max(1, round(total / size))
        policy_steps = -(-passes * steps // CRITIC_STEPS_PER_POLICY_STEP)
        minibatches = [take(samples, rng.integers(total, size=min(size, total))) for _ in range(policy_steps)]
        predictions = self._mean_q(minibatches[0])

        for _ in range(passes):
            fits = self._map(lambda critic: critic.fit(samples, steps, schedule), self._critics.values())
        stats = self.improvement.improve(minibatches, schedule)
        failures += sum(fit.non_finite_steps for fit in fits)
        if self._encoder:
            failures += self._encoder.fit(played_rows(drawn, targets), schedule.critic_share).non_finite_steps
        self.updates += passes * steps
        return {
            "explained_variance": explained_variance(predictions, minibatches[0]["targets"]),
            **stats._asdict(),
            "value_loss": sum(fit.loss for fit in fits) / len(fits),
            "critic_non_finite_steps": failures,
            **model_columns,
        }

    def _with_bonus(self, segments: Segments, schedule: Schedule) -> Segments:
        novelty = self._bonus(as_rows(segments.next_inputs)).reshape(segments.rewards.shape)
        return segments._replace(rewards=segments.rewards + novelty / schedule.horizon_factor)

    def _mean_q(self, played: Rows) -> np.ndarray:
        return self._q_values(played)[0].astype(np.float64).mean(axis=1)

    def _trained_weights(self) -> np.ndarray:
        by_name = {name: array for part in self._trained for name, array in part.split(part.values).items()}
        return self.agent.policy.parameters.join(by_name)

    def _map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> List[Any]:
        return list(self._helpers.map(function, items) if self._helpers else map(function, items))
