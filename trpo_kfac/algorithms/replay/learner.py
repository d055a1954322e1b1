"""SAC's learner: it adds each batch to a replay buffer, and updates on steps that it draws from there."""

import contextlib
import math
from pathlib import Path
from typing import Any, Callable, ContextManager, Dict, Iterator, List, Optional, Sequence

import numpy as np

from trpo_kfac.agents.actor import Actor
from trpo_kfac.algorithms.learner import Description, Learner
from trpo_kfac.algorithms.replay import networks
from trpo_kfac.algorithms.replay.buffer import ReplayBuffer, Transitions, require_buffer_memory, stacked_frames
from trpo_kfac.algorithms.replay.buffer_files import Piece, ReplayFiles
from trpo_kfac.algorithms.replay.sac import Sac, SacStats
from trpo_kfac.config import TASK_KEYS, Config
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages import InputError, say
from trpo_kfac.nets.model import Rows
from trpo_kfac.optim.arithmetic import without_float_warnings
from trpo_kfac.rollouts.batch_memory import bytes_per_sample
from trpo_kfac.rollouts.episodes import mean
from trpo_kfac.rollouts.returns import explained_variance
from trpo_kfac.rollouts.trajectory import Trajectory, as_rows
from trpo_kfac.rollouts.trend import Trend
from trpo_kfac.storage.logs.columns import Metrics

NUMBERS_DRAWN_AT_ONCE = 50_000  # small minibatches are drawn together, which saves most of NumPy's overhead


class SacLearner(Learner):
    build_models = staticmethod(networks.build_models)

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces, ["policy", "replay"])
        agent, self.trend, limit = self.agent, Trend(), config.limits.batch_gb
        if 2 * config.sac.batch_size * bytes_per_sample(config, spaces, agent.hidden_units) > limit * 2**30:
            raise InputError(
                f"An update from {config.sac.batch_size:,} steps needs more than {limit:g} GB. "
                "Lower sac.batch_size, or raise limits.batch_gb."
            )
        require_buffer_memory(config, spaces)
        self.buffer = ReplayBuffer(config, spaces, agent.observations, agent.rewards)
        reading = {"env.num_envs": config.env.num_envs, "env.image.stack": stacked_frames(config, spaces)}
        self._files = ReplayFiles(self.buffer, reading)
        with agent.runtime.graph.as_default():
            self.sac = Sac(config, agent.models, self.rngs["policy"])
        self._actor: Optional[Actor] = None
        self._timesteps, self._owed_updates = 0, 0.0
        self._least_steps = config.sac.random_steps  # in the buffer, before an update
        self._listed_pieces: List[Piece] = []

    def describe(self) -> Description:
        config, own = self.config, self.config.sac
        where = "" if self.agent.actions.is_rescaled.all() else " where it is rescaled to bounds"
        updates = f"{own.updates_per_step:g} update{'s' * (own.updates_per_step != 1)}"
        start = f"uniformly for {own.random_steps:,} steps, and then " * config.starts_afresh
        more_entropy = f"a sac.target_entropy above {own.target_entropy:g}, or more sac.random_steps"
        return Description(
            box_noise=f"a standard deviation that depends on the state, squashed by tanh{where}",
            data=f"a replay buffer of the last {config.replay.size:,} steps, by {updates} a step",
            exploration=f"{start}by sampling, with a target entropy of {own.target_entropy:g} for each element",
            more_exploration=more_entropy,
            more_entropy=more_entropy,
            more_history=f"inputs.stack={max(4, 2 * config.inputs.stack)}",
            larger_batch="a larger sac.batch_size",
        )

    def actor(self, envs: VectorEnv) -> Actor:
        self._actor = super().actor(envs)
        self._choose_who_acts()
        return self._actor

    def update(self, batch: Trajectory, progress: float, collect_ahead: Optional[Callable[[], None]] = None) -> Metrics:
        self.trend.add(batch.episodes, progress)
        if not self.config.inputs.update_every_step:
            self.agent.observations.update(as_rows(batch.observations)["vector"])
        self.agent.rewards.horizon_factor = 1.0  # `init_from` may have brought that of a horizon that had grown
        self.agent.rewards.update(batch.rewards, batch.discounted_sums)
        self.buffer.add_trajectory(batch)
        self._timesteps += batch.rewards.size
        self._choose_who_acts()
        if len(self.buffer) >= self._least_steps:
            self._owed_updates += self.config.sac.updates_per_step * batch.rewards.size
        self._owed_updates, count = math.modf(self._owed_updates)
        probe = self.buffer.sample(self.config.sac.batch_size, self.rngs["replay"])
        before = self.agent.distribution(probe.inputs)
        stats = [self.sac.update(transitions, progress) for transitions in self._minibatches(int(count))]
        return self._columns(stats, probe, before)

    def state(self) -> Dict[str, Any]:
        return {
            "algorithm": self.sac.state(),
            "timesteps": self._timesteps,
            "owed_updates": self._owed_updates,
            "pieces": self._files.pieces,
            "trend": self.trend.state(),
            **super().state(),
        }

    def load_state(self, state: Dict[str, Any]) -> None:
        self.sac.load_state(state["algorithm"])
        self.trend.load_state(state["trend"])
        self._timesteps, self._owed_updates = state["timesteps"], state["owed_updates"]
        self._listed_pieces = state["pieces"]
        super().load_state(state)

    def load_files(self, run: Path, changed: Sequence[str]) -> None:
        replay = self.config.replay
        self._files.load(run, self._listed_pieces if replay.save else [])
        of_the_env = [name for name in changed if name in (*TASK_KEYS, "env.wrappers", "env.action_repeat")]
        if len(self.buffer) and of_the_env:
            say(
                f"warning: the replay buffer's {len(self.buffer):,} steps are from before {', '.join(of_the_env)} "
                "changed, and the Q values will mix both tasks. To drop them, resume with replay.save=false."
            )
        had = min(self._timesteps, self.buffer.capacity)
        if len(self.buffer) < had:
            self._least_steps = max(self._least_steps, min(replay.refill, had))
            found = f"Only {len(self.buffer):,} of the replay buffer's {had:,} steps were saved"
            cause = found if len(self.buffer) else "The replay buffer was not saved (replay.save)"
            missing = self._least_steps - len(self.buffer)
            refill = f" It collects {missing:,} steps before it learns again." if missing > 0 else ""
            say(f"{cause}, so this run won't continue exactly as it would have.{refill}")

    def saving_files(self, run: Path) -> ContextManager[None]:
        return self._files.saving(run, self._timesteps) if self.config.replay.save else contextlib.nullcontext()

    def _choose_who_acts(self) -> None:
        config = self.config
        if self._actor:
            self._actor.is_uniform = self._timesteps < config.sac.random_steps and config.starts_afresh

    def _minibatches(self, count: int) -> Iterator[Transitions]:
        size = self.config.sac.batch_size
        together = (
            1 if self.agent.has_images else max(1, NUMBERS_DRAWN_AT_ONCE // (size * len(self.agent.observations.shift)))
        )
        for done in range(0, count, together):
            drawn = self.buffer.sample(size * min(together, count - done), self.rngs["replay"])
            for start in range(0, len(drawn.returns), size):
                yield drawn.rows(slice(start, start + size))

    def _columns(self, stats: List[SacStats], probe: Transitions, before: Rows) -> Metrics:
        """Losses and entropy are means over the updates. The rest is measured afterwards, on `probe`."""
        agent = self.agent
        q_values = agent.q_values(probe.inputs, probe.inputs["action"]).mean(axis=1)
        return {
            "explained_variance": explained_variance(q_values, self.sac.targets(probe)) if stats else math.nan,
            "kl": _gaussian_kl(before, agent.distribution(probe.inputs)),
            "entropy": mean([each.entropy for each in stats if not math.isnan(each.entropy)]),
            "non_finite_steps": sum(each.non_finite_steps for each in stats),
            "value_loss": mean([each.value_loss for each in stats]),
            "critic_non_finite_steps": sum(each.critic_non_finite_steps for each in stats),
            "gamma": self.config.gamma,
            "q_mean": float(q_values.mean()) * agent.rewards.scale,
            "temperature": self.sac.temperature.value,
            "updates": self.sac.updates,
            "replay_steps": len(self.buffer),
        }


@without_float_warnings
def _gaussian_kl(old: Rows, new: Rows) -> float:
    widening, z = new["log_std"] - old["log_std"], (old["mean"] - new["mean"]) * np.exp(-new["log_std"])
    return float((widening + 0.5 * (np.expm1(-2 * widening) + z**2)).sum(axis=1).mean())
