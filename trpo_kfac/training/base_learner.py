"""What a run asks of its learner, on-policy or from replay."""

import abc
import contextlib
from pathlib import Path
from typing import Any, Callable, ContextManager, Dict, Optional, Sequence

from trpo_kfac.agents.actor import Actor
from trpo_kfac.agents.agent import Agent
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.rollouts.trajectory import Trajectory
from trpo_kfac.rollouts.trend import Trend
from trpo_kfac.training.columns import Metrics


class BaseLearner(abc.ABC):
    """Its constructor completes the agent's graph, and starts it."""

    agent: Agent
    trend: Trend

    @abc.abstractmethod
    def actor(self, envs: VectorEnv) -> Actor:
        """One that explores, with random numbers that checkpoints keep."""

    @abc.abstractmethod
    def update(self, batch: Trajectory, progress: float, meanwhile: Optional[Callable[[], None]] = None) -> Metrics:
        """Learn from the batch, and return columns of progress.csv.

        If another thread is still at work, `meanwhile` may be called once all that the actor uses is up to date.
        """

    @abc.abstractmethod
    def state(self) -> Dict[str, Any]:
        """All that the next update depends on, besides the agent and the learner's own files."""

    @abc.abstractmethod
    def load_state(self, state: Dict[str, Any]) -> None: ...

    def load_files(self, run: Path, changed: Sequence[str]) -> None:  # noqa: B027 - most learners have none
        """Read what `saving_files` wrote for the state that was loaded. `changed` are the keys that differ since."""

    def saving_files(self, run: Path) -> ContextManager[None]:
        """Write what is too large for a checkpoint. The checkpoint itself is written inside this."""
        return contextlib.nullcontext()

    def close(self) -> None:  # noqa: B027 - not all learners have threads
        """End its threads."""
