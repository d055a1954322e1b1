"""From a batch to better weights, by way of a replay pool."""

import contextlib
import math
from pathlib import Path
from typing import Any, Callable, ContextManager, Dict, Iterator, List, Optional, Sequence

import numpy as np

from trpo_kfac.agents.actor import Actor
from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.base import NAN
from trpo_kfac.algorithms.sac import Sac, SacStats
from trpo_kfac.config.algorithms import ALGORITHMS
from trpo_kfac.config.identity import TASK_KEYS
from trpo_kfac.config.imports import import_object
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages.notes import say
from trpo_kfac.nets.model import Rows
from trpo_kfac.optim.arithmetic import without_float_warnings
from trpo_kfac.rollouts.episodes import mean
from trpo_kfac.rollouts.replay import ReplayPool, Transitions, stacked_frames
from trpo_kfac.rollouts.returns import explained_variance
from trpo_kfac.rollouts.trajectory import Trajectory, as_rows
from trpo_kfac.rollouts.trend import Trend
from trpo_kfac.training.base_learner import BaseLearner
from trpo_kfac.training.columns import Metrics
from trpo_kfac.training.memory import require_replay_memory
from trpo_kfac.training.replay_files import Piece, ReplayFiles

NUMBERS_DRAWN_AT_ONCE = 50_000  # small minibatches are drawn together, which saves most of NumPy's overhead


class ReplayLearner(BaseLearner):
    def __init__(self, agent: Agent) -> None:
        self.agent, self._config, self.trend = agent, agent.config, Trend()
        config = agent.config
        require_replay_memory(config, agent.spaces)
        self._rngs = {name: generator(config.seed, name) for name in ("actions", "policy", "replay")}
        self.pool = ReplayPool(config, agent.spaces, agent.observations, agent.rewards)
        frames = stacked_frames(config, agent.spaces)
        self._files = ReplayFiles(self.pool, {"env.num_envs": config.env.num_envs, "env.image.stack": frames})
        with agent.runtime.graph.as_default():
            self.sac: Sac = import_object(ALGORITHMS[config.algo].code)(config, agent.models, self._rngs["policy"])
        agent.runtime.start()
        self._actor: Optional[Actor] = None
        self._timesteps, self._owed_updates = 0, 0.0
        self._least_steps = config.sac.random_steps  # in the pool, before an update
        self._listed_pieces: List[Piece] = []

    def actor(self, envs: VectorEnv) -> Actor:
        self._actor = Actor(self.agent, envs.num_envs, self._rngs["actions"], envs)
        self._choose_who_acts()
        return self._actor

    def update(self, batch: Trajectory, progress: float, meanwhile: Optional[Callable[[], None]] = None) -> Metrics:
        self.trend.add(batch.episodes, progress)
        if not self._config.inputs.update_every_step:
            self.agent.observations.update(as_rows(batch.observations)["vector"])
        self.agent.rewards.stretch = 1.0  # `init_from` may have brought that of a horizon that had grown
        self.agent.rewards.update(batch.rewards, batch.discounted_sums)
        self.pool.add_trajectory(batch)
        self._timesteps += batch.rewards.size
        self._choose_who_acts()
        if len(self.pool) >= self._least_steps:
            self._owed_updates += self._config.sac.updates_per_step * batch.rewards.size
        self._owed_updates, count = math.modf(self._owed_updates)
        probe = self.pool.sample(self._config.sac.batch_size, self._rngs["replay"])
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
            "rng": {name: rng.bit_generator.state for name, rng in self._rngs.items()},
        }

    def load_state(self, state: Dict[str, Any]) -> None:
        self.sac.load_state(state["algorithm"])
        self.trend.load_state(state["trend"])
        self._timesteps, self._owed_updates = state["timesteps"], state["owed_updates"]
        self._listed_pieces = state["pieces"]
        for name, rng in self._rngs.items():
            rng.bit_generator.state = state["rng"][name]

    def load_files(self, run: Path, changed: Sequence[str]) -> None:
        replay = self._config.replay
        self._files.load(run, self._listed_pieces if replay.save else [])
        of_the_env = [name for name in changed if name in (*TASK_KEYS, "env.wrappers", "env.action_repeat")]
        if len(self.pool) and of_the_env:
            say(
                f"warning: the replay pool's {len(self.pool):,} steps are from before {', '.join(of_the_env)} changed, "
                "and the Q values will mix both tasks. To go on without them, resume with replay.save=false."
            )
        had = min(self._timesteps, self.pool.capacity)
        if len(self.pool) < had:
            self._least_steps = max(self._least_steps, min(replay.refill, had))
            found = f"Only {len(self.pool):,} of the replay pool's {had:,} steps were saved"
            cause = found if len(self.pool) else "The replay pool was not saved (replay.save)"
            missing = self._least_steps - len(self.pool)
            refill = f" It collects {missing:,} steps before it learns again." if missing > 0 else ""
            say(f"{cause}, so this run won't go on exactly as it would have.{refill}")

    def saving_files(self, run: Path) -> ContextManager[None]:
        return self._files.saving(run, self._timesteps) if self._config.replay.save else contextlib.nullcontext()

    def _choose_who_acts(self) -> None:
        config = self._config
        if self._actor:
            self._actor.is_uniform = self._timesteps < config.sac.random_steps and config.starts_afresh

    def _minibatches(self, count: int) -> Iterator[Transitions]:
        size = self._config.sac.batch_size
        together = (
            1 if self.agent.has_images else max(1, NUMBERS_DRAWN_AT_ONCE // (size * len(self.agent.observations.shift)))
        )
        for done in range(0, count, together):
            drawn = self.pool.sample(size * min(together, count - done), self._rngs["replay"])
            for start in range(0, len(drawn.returns), size):
                yield drawn.rows(slice(start, start + size))

    def _columns(self, stats: List[SacStats], probe: Transitions, before: Rows) -> Metrics:
        """Losses and entropy are means over the updates. The rest is measured afterwards, on `probe`."""
        agent = self.agent
        q_values = agent.q_values(probe.inputs, probe.inputs["action"]).mean(axis=1)
        return {
            "explained_variance": explained_variance(q_values, self.sac.targets(probe)) if stats else NAN,
            "kl": _gaussian_kl(before, agent.distribution(probe.inputs)),
            "entropy": mean([each.entropy for each in stats if not math.isnan(each.entropy)]),
            "non_finite_steps": sum(each.non_finite_steps for each in stats),
            "value_loss": mean([each.value_loss for each in stats]),
            "critic_non_finite_steps": sum(each.critic_non_finite_steps for each in stats),
            "gamma": self._config.gamma,
            "q_mean": float(q_values.mean()) * agent.rewards.scale,
            "temperature": self.sac.temperature.value,
            "updates": self.sac.updates,
            "replay_steps": len(self.pool),
        }


@without_float_warnings
def _gaussian_kl(old: Rows, new: Rows) -> float:
    widening, z = new["log_std"] - old["log_std"], (old["mean"] - new["mean"]) * np.exp(-new["log_std"])
    return float((widening + 0.5 * (np.expm1(-2 * widening) + z**2)).sum(axis=1).mean())
