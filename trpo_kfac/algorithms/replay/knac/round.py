"""One round of KNAC: compute the targets of some segments once, fit the critics, and then improve the policy."""

import math
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.replay.knac import networks
from trpo_kfac.algorithms.replay.knac.critics import CriticFit
from trpo_kfac.algorithms.replay.knac.dynamics import DynamicsFit
from trpo_kfac.algorithms.replay.knac.encoding import EncoderFit
from trpo_kfac.algorithms.replay.knac.fitting import Fit
from trpo_kfac.algorithms.replay.knac.policy_updater import PolicyUpdater
from trpo_kfac.algorithms.replay.knac.q_networks import choices_by_factor
from trpo_kfac.algorithms.replay.knac.sampling import played_rows, segment_steps
from trpo_kfac.algorithms.replay.knac.schedule import Schedule
from trpo_kfac.algorithms.replay.knac.signal import COST_TWINS, CostCritics, SignalCritics
from trpo_kfac.algorithms.replay.knac.targets import lambda_returns
from trpo_kfac.algorithms.replay.segments import Segments
from trpo_kfac.algorithms.users_functions import users_returns
from trpo_kfac.config import Config
from trpo_kfac.nets.building import TWINS
from trpo_kfac.nets.model import Rows, take
from trpo_kfac.optim.arithmetic import without_float_warnings
from trpo_kfac.rollouts.parts import load_states, states_of
from trpo_kfac.rollouts.returns import explained_variance
from trpo_kfac.storage.logs.columns import Metrics
from trpo_kfac.system.cores import thread_count

CRITIC_STEPS_PER_POLICY_STEP = 4
IMAGE_PASSES = 2  # of the critics over encoded images: a pass costs little beside the encoder's
LOSSES = ("value_loss", "cost_value_loss")  # the columns of the signals' critics
COUNTS = ("non_finite_steps", "critic_non_finite_steps")  # the columns that add up over rounds


class Drawn(NamedTuple):
    """What one round learns from."""

    segments: Segments
    schedule: Schedule
    costs: Optional[np.ndarray] = None  # [L, S], scaled
    multiplier: float = 0.0  # the policy follows reward - multiplier * cost


class _Prepared(NamedTuple):
    drawn: Drawn
    segments: Segments  # as the critics take them: encoded, and with the model's predictions
    model_fit: Optional[Fit]


def generator_names(config: Config) -> List[str]:
    """Of the random generators that `Rounds` needs."""
    critics = TWINS if config.constraint.limit is None else TWINS + COST_TWINS
    return ["policy", "replay", "encoder", "dynamics", *critics]


def helper_threads(config: Config) -> Optional[Executor]:
    """One thread may lead the rounds while the caller's plays the envs, and it hands work to the other two."""
    return ThreadPoolExecutor(3) if thread_count(config.threads) > 1 else None


def _summary(rounds: Sequence[Metrics]) -> Metrics:
    """The means of several rounds' columns, and for counts their sums."""
    totals = {name: sum(each[name] for each in rounds) for name in rounds[0]}
    return {name: total if name in COUNTS else total / len(rounds) for name, total in totals.items()}


class Rounds:
    """It holds all that a round trains. The signals are the reward, and then any cost."""

    def __init__(
        self,
        agent: Agent,
        rngs: Dict[str, np.random.Generator],
        helpers: Optional[Executor],
        stays_near_clone: bool = False,
    ) -> None:
        """If it `stays_near_clone`, the segments' inputs must include the `clone_inputs`."""
        config, models = agent.config, agent.models
        self._agent = agent
        self._rng = rngs["replay"]
        self._helpers = helpers
        self._map: Any = helpers.map if helpers else map
        self._target: Callable[..., np.ndarray] = lambda_returns
        if config.knac.target != "lambda_returns":
            usage = "It is called as f(rewards, next_values, baselines, ends, gamma, trace_decay), and returns [L, S]."
            self._target = users_returns("knac.target", config.knac.target, usage, shape=(8, 4))
        self.updates = 0  # the steps of each critic so far
        unrolled = models.encoder and models.encoder.over_sequences(segment_steps(config))
        self.signals = [SignalCritics(agent, models.q_networks, unrolled, rngs)]
        self.policy_updater = PolicyUpdater(agent, rngs["policy"], stays_near_clone)
        if config.constraint.limit is not None:
            self.signals.append(CostCritics(agent, unrolled, rngs))
        self.dynamics: Optional[DynamicsFit] = None
        if models.dynamics:
            played = models.dynamics.inputs
            model = networks.dynamics_model(config, agent.sensors, played, rngs["dynamics"])
            spare_rng = np.random.default_rng(0)  # `begin` overwrites the average's initial weights
            average = networks.dynamics_model(config, agent.sensors, played, spare_rng)
            self.dynamics = DynamicsFit(config, model, average, models.dynamics, rngs["dynamics"])
        averages = [signal.averages for signal in self.signals]
        self.encoder = unrolled and EncoderFit(agent, unrolled, averages, rngs["encoder"])
        # Together, these are the weights of a whole policy.
        self._trained = [each.parameters for each in (models.encoder, self.policy_updater.policy) if each]

    @property
    def empty_columns(self) -> Metrics:
        """The columns of `learn`, for the rows before the first round."""
        names = ["explained_variance", *LOSSES[: len(self.signals)], *self.policy_updater.measured_columns, "entropy"]
        names += ["model_error"] if self.dynamics else []
        return {**dict.fromkeys(names, math.nan), **dict.fromkeys(COUNTS, 0)}

    def begin(self) -> None:
        """Before the first round: the trained networks start from the agent's, which `init_from` may have brought."""
        policy = self._agent.policy.parameters
        weights = policy.split(policy.values)
        for part in self._trained:
            part.assign(part.join({name: weights[name] for name in part.network.variables}))
        for critic, _ in self._critics():
            critic.begin()
        if self.dynamics:
            self.dynamics.begin()

    def policy_weights(self) -> np.ndarray:
        """[P], of the trained policy with any encoder."""
        by_name = {name: array for part in self._trained for name, array in part.split(part.values).items()}
        return self._agent.policy.parameters.join(by_name)

    @without_float_warnings
    def learn(self, draw: Callable[[], Drawn], count: int, take_policy: Callable[[np.ndarray], None]) -> Metrics:
        """`count` rounds, each on what `draw` gives. `take_policy` gets the policy's weights after each.

        The policy's steps keep only one core busy, so a second one prepares the next round meanwhile.
        It can't if there is an encoder, which that round needs and this one has yet to fit.
        """
        rounds = []
        next_round: Optional[Future[_Prepared]] = None
        for index in range(count):
            prepared = next_round.result() if next_round else self._prepare(draw)
            drawn = prepared.drawn
            if self.dynamics:
                self.dynamics.publish()
            targets = self.targets(prepared.segments, drawn.costs, drawn.schedule)
            minibatches, columns = self._fit_critics(prepared, targets)
            if self._helpers and not self.encoder and index + 1 < count:
                next_round = self._helpers.submit(self._prepare, draw)
            columns.update(self._improve_policy(minibatches, drawn.multiplier, drawn.schedule))
            if self.encoder:
                fit = self.encoder.fit(drawn.segments, targets, drawn.schedule.critic_share)
                columns["critic_non_finite_steps"] += fit.non_finite_steps
            take_policy(self.policy_weights())
            rounds.append(columns)
        return _summary(rounds)

    def with_predictions(self, segments: Segments) -> Segments:
        """Those of any model, for the actions that were played."""
        if not self.dynamics:
            return segments
        rows = [take(segments.inputs, t) for t in range(len(segments.rewards))]
        predictions = np.stack(list(self._map(self.dynamics.predict, rows)))
        return segments._replace(inputs={**segments.inputs, "predictions": predictions})

    @without_float_warnings
    def targets(self, segments: Segments, costs: Optional[np.ndarray], schedule: Schedule) -> np.ndarray:
        """Lambda-returns [L, S, signals], from the present critics and policy.

        The reward's include the entropy. That is measured from its target, so it adds almost nothing to the values.
        """
        updater = self.policy_updater
        length = len(segments.rewards)

        def evaluate(job: Tuple[int, Rows]) -> np.ndarray:
            """The next states' soft values and the baselines [2, signals, S], in one row."""
            t, next_states = job
            drawn = {**updater.draw(next_states), "pessimism": schedule.pessimism}
            baselines = values = np.stack([signal.value(drawn) for signal in self.signals])
            if schedule.corrects_for_older_policy and t + 1 < length:
                baselines = np.stack([signal.mean_q(take(segments.inputs, t + 1)) for signal in self.signals])
            soft_values = values.astype(np.float64)
            soft_values[0] += updater.temperature * updater.extra_entropy(drawn, schedule)
            return np.stack([soft_values, baselines])

        jobs = [(t, updater.with_noise(take(segments.next_inputs, t))) for t in range(length)]
        soft_values, baselines = np.stack(list(self._map(evaluate, jobs)), axis=2)
        rewards = [segments.rewards] if costs is None else [segments.rewards, -costs]
        returns = [
            self._target(
                own, values * segments.continues, baseline, segments.ends, schedule.gamma, schedule.trace_decay
            )
            for own, values, baseline in zip(rewards, soft_values, baselines)
        ]
        return np.stack(returns, axis=-1).astype(np.float32)

    def state(self) -> Dict[str, Any]:
        """A cost's critics are stored with the cost."""
        return {"updates": self.updates, **self.signals[0].state(), **states_of(self._stored_parts())}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.updates = state["updates"]
        self.signals[0].load_state(state)
        load_states(self._stored_parts(), state)

    def _stored_parts(self) -> Dict[str, Any]:
        encoder = self.encoder and self.encoder.optimizer
        parts = {"policy": self.policy_updater, "encoder": encoder, "dynamics": self.dynamics}
        return {name: part for name, part in parts.items() if part}

    def _critics(self) -> List[Tuple[CriticFit, int]]:
        """Each with the index of its signal."""
        return [(fit, index) for index, signal in enumerate(self.signals) for fit in signal.fits.values()]

    @without_float_warnings
    def _prepare(self, draw: Callable[[], Drawn]) -> _Prepared:
        """Draws a round's segments, and fits any model to them. It changes nothing that the policy's steps read."""
        drawn = draw()
        drawn = drawn._replace(segments=self._with_asked_factors(drawn.segments))
        segments = self.encoder.encoded(drawn.segments) if self.encoder else drawn.segments
        model_fit = None
        if self.dynamics:
            model_fit = self.dynamics.fit(segments, self._agent.rewards.scale, drawn.schedule.critic_share)
        return _Prepared(drawn, self.with_predictions(segments), model_fit)

    def _fit_critics(self, prepared: _Prepared, targets: np.ndarray) -> Tuple[List[Rows], Metrics]:
        """Returns a minibatch for each step that the policy then takes, and the round's columns so far."""
        samples = played_rows(prepared.segments, targets)
        total = len(samples["targets"])
        size = min(self._agent.config.knac.batch_size, total)
        steps = round(total / size)
        passes = IMAGE_PASSES if self._agent.has_images else 1
        policy_steps = math.ceil(passes * steps / CRITIC_STEPS_PER_POLICY_STEP)
        minibatches = [take(samples, self._rng.integers(total, size=size)) for _ in range(policy_steps)]
        columns = self.empty_columns
        predictions = self.signals[0].mean_q(minibatches[0])
        columns["explained_variance"] = explained_variance(predictions, minibatches[0]["targets"][:, 0])

        def fit_critic(job: Tuple[CriticFit, int]) -> Fit:
            critic, signal = job
            return critic.fit({**samples, "targets": samples["targets"][:, signal]}, steps, prepared.drawn.schedule)

        for _ in range(passes):
            fits = list(self._map(fit_critic, self._critics()))
        self.updates += passes * steps
        for name, first, second in zip(LOSSES, fits[::2], fits[1::2]):
            columns[name] = (first.loss + second.loss) / 2
        if prepared.model_fit:
            columns["model_error"] = prepared.model_fit.loss
            fits.append(prepared.model_fit)
        columns["critic_non_finite_steps"] = sum(fit.non_finite_steps for fit in fits)
        return minibatches, columns

    def _with_asked_factors(self, segments: Segments) -> Segments:
        """In each segment, the critics are asked about one of the action's discrete factors."""
        length, count = segments.rewards.shape
        factors = len(choices_by_factor(self._agent.spaces.action))
        asked = {"factor": np.tile(self._rng.integers(factors, size=count), (length, 1))}
        return segments._replace(inputs={**segments.inputs, **asked}, next_inputs={**segments.next_inputs, **asked})

    def _improve_policy(self, minibatches: List[Rows], multiplier: float, schedule: Schedule) -> Metrics:
        def derivatives(drawn: Rows) -> np.ndarray:
            feed = {**drawn, "pessimism": schedule.pessimism}
            of_reward = self.signals[0].derivatives(feed)
            if not multiplier:
                return of_reward
            return (of_reward + multiplier * self.signals[1].derivatives(feed)) / (1 + multiplier)

        return self.policy_updater.improve(minibatches, derivatives, schedule)
