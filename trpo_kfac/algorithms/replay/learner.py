"""What the learners with a replay buffer share: they fill it, save it, and refill it where it was not saved."""

import contextlib
from pathlib import Path
from typing import Any, ContextManager, Dict, List, Sequence

from trpo_kfac.agents.actor import Actor
from trpo_kfac.algorithms.learner import Learner
from trpo_kfac.algorithms.replay.buffer import ReplayBuffer, require_buffer_memory
from trpo_kfac.algorithms.replay.buffer_files import Piece, ReplayFiles
from trpo_kfac.algorithms.replay.hindsight import RELABELLED_SHARE, HindsightBuffer
from trpo_kfac.config import TASK_KEYS, Config
from trpo_kfac.config.algorithms import uses_hindsight
from trpo_kfac.envs.python.goals import ACHIEVED, DESIRED, METHOD
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.envs.step_layout import stacked_frames
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages import InputError, say
from trpo_kfac.rollouts.batch_memory import bytes_per_sample
from trpo_kfac.rollouts.trajectory import Trajectory, as_rows
from trpo_kfac.rollouts.trend import Trend

LARGEST_WARMUP_SHARE = 0.25  # of the steps that are left


class ReplayLearner(Learner):
    def __init__(self, config: Config, spaces: Spaces, generators: Sequence[str], least_steps: int) -> None:
        """It learns once the buffer holds `least_steps`, or sooner in a short run."""
        super().__init__(config, spaces, generators)
        require_buffer_memory(config, spaces)
        self.trend, self.timesteps = Trend(), 0
        self._least_steps = self.warmup_steps = min(least_steps, int(LARGEST_WARMUP_SHARE * config.steps))
        parts = config, spaces, self.agent.observations, self.agent.rewards
        self._hindsight = None
        if uses_hindsight(config, spaces.has_goals):
            self._hindsight = HindsightBuffer(*parts, self.rngs["replay"])
        elif config.replay.hindsight and {ACHIEVED, DESIRED} <= set(dict(spaces.observation.parts)):
            say(
                f"warning: no goals are relabelled. That takes goals of one space that are no images, and a {METHOD}. "
                "replay.hindsight=false hides this."
            )
        self.buffer: ReplayBuffer = ReplayBuffer(*parts) if self._hindsight is None else self._hindsight
        reading = {"env.num_envs": config.env.num_envs, "env.image.stack": stacked_frames(config, spaces)}
        self._files = ReplayFiles(self.buffer, reading)
        self._listed_pieces: List[Piece] = []
        self._unsaved_from = 0

    @property
    def has_enough_steps(self) -> bool:
        return len(self.buffer) >= self._least_steps

    @property
    def box_noise(self) -> str:
        """For the `Description`."""
        where = "" if self.agent.actions.is_rescaled.all() else " where it is rescaled to bounds"
        return f"a standard deviation that depends on the state, squashed by tanh{where}"

    @property
    def more_lines(self) -> Dict[str, str]:
        """For the `Description`."""
        line = f"{RELABELLED_SHARE:.0%} of the replayed steps with a goal that was reached later (replay.hindsight)"
        return {} if self._hindsight is None else {"Relabels": line}

    def actor(self, envs: VectorEnv) -> Actor:
        if self._hindsight is not None:
            self._hindsight.envs = envs
        return super().actor(envs)

    def require_sample_memory(self, samples: int, key: str, at_once: int = 0) -> None:
        """`key` decides how many samples are drawn. A network gets `at_once` of them at a time, or else all."""
        agent, limit = self.agent, self.config.limits.batch_gb
        activations = agent.hidden_units * (at_once or samples) // samples
        if 2 * samples * bytes_per_sample(self.config, agent.spaces, activations) > limit * 2**30:
            raise InputError(
                f"An update from {samples:,} steps needs more than {limit:g} GB. Lower {key}, or raise limits.batch_gb."
            )

    def take_in(self, batch: Trajectory, progress: float) -> None:
        """Add the batch to the buffer, the normalisers and the trend."""
        self.trend.add(batch.episodes, progress)
        vectors = as_rows(batch.observations)["vector"]
        if self._hindsight is not None:
            self.agent.observations.update(self._hindsight.with_goals_swapped(vectors))
        elif not self.config.inputs.update_every_step:
            self.agent.observations.update(vectors)
        self.buffer.add_trajectory(batch)
        if self.agent.rewards.moments.count:
            self.agent.rewards.update(batch.rewards, batch.terminated, batch.inputs["step"])
        elif self.has_enough_steps:  # the first rewards decide the offset, so it gets all of the warm-up at once
            self.agent.rewards.update(*map(self.buffer.by_time, ("reward", "terminated", "step")))
        self.agent.follow_steps(batch)
        if self._hindsight is not None:
            self._hindsight.learn_the_rules(batch.rewards.size)
        self.timesteps += batch.rewards.size

    def state(self) -> Dict[str, Any]:
        own = {
            "timesteps": self.timesteps,
            "pieces": self._files.pieces,
            "trend": self.trend.state(),
            "warmup_steps": self.warmup_steps,
            **({} if self._hindsight is None else {"hindsight": self._hindsight.state()}),
        }
        return {**own, "unsaved_from": self.timesteps - self._files.unsaved_steps, **super().state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        super().load_state(state)
        self.trend.load_state(state["trend"])
        if self._hindsight is not None and "hindsight" in state:  # a resume may turn it on
            self._hindsight.load_state(state["hindsight"])
        self.timesteps, self._listed_pieces = state["timesteps"], state["pieces"]
        self._unsaved_from = state["unsaved_from"]
        if self.inherited_steps:
            had = min(self.inherited_steps, self.buffer.capacity)
            self._least_steps = self.warmup_steps = self._refilled_size(had, self.config.steps)
        if self.timesteps >= state.get("warmup_steps", self.warmup_steps):  # a longer budget doesn't start it again
            self._least_steps = self.warmup_steps = state.get("warmup_steps", self.warmup_steps)

    def inherit(self, state: Dict[str, Any], timesteps: int, changed: Sequence[str]) -> None:
        """Nothing that was collected comes along, because the env's code may have changed under the same name."""
        collected = ("timesteps", "pieces", "unsaved_from", "warmup_steps", "hindsight")
        learnt = {name: part for name, part in state.items() if name not in collected}
        super().inherit({**learnt, "timesteps": 0, "pieces": [], "unsaved_from": 0}, timesteps, changed)

    def load_files(self, run: Path, changed: Sequence[str]) -> bool:
        config = self.config
        of_the_env = [name for name in changed if name in (*TASK_KEYS, "env.wrappers", "env.action_repeat")]
        if config.replay.save and not of_the_env:
            self._files.load(run, self._listed_pieces, self._unsaved_from, self.timesteps)
        had = min(self.timesteps, self.buffer.capacity)
        if len(self.buffer) >= had:
            return True
        self._least_steps = self._refilled_size(had, config.steps - self.timesteps)
        if of_the_env:
            cause = f"The replay buffer's steps are from before {', '.join(of_the_env)} changed, and are not used"
        elif len(self.buffer):
            cause = f"Only {len(self.buffer):,} of the replay buffer's {had:,} steps can be read"
        else:
            cause = "The replay buffer was not saved (replay.save)"
        missing = self._least_steps - len(self.buffer)
        refill = f" It collects {missing:,} steps before it learns again." if missing > 0 else ""
        say(f"{cause}, so this run won't continue exactly as it would have.{refill}")
        return False

    def saving_files(self, run: Path) -> ContextManager[None]:
        return self._files.saving(run, self.timesteps) if self.config.replay.save else contextlib.nullcontext()

    def _refilled_size(self, had: int, steps_left: int) -> int:
        """The steps to hold before it learns again. Trained critics would forget much on a few new ones."""
        most = len(self.buffer) + int(LARGEST_WARMUP_SHARE * steps_left)
        return min(max(self._least_steps, min(self.config.replay.refill, had)), most)
