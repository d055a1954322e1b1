"""How far a run has come."""

import collections
import math
import time
from typing import Any, Deque, Dict, List, Sequence

from trpo_kfac.rollouts.episodes import Episode, mean, mean_info
from trpo_kfac.storage.logs.columns import WINDOW


class Counters:
    def __init__(self) -> None:
        self.iteration = self.timesteps = self.episodes = 0
        self.elapsed = 0.0  # while training, summed over `train` and every `resume`
        self.start_time = time.time()
        self._recent: Deque[Episode] = collections.deque(maxlen=WINDOW)

    def add(self, steps: int, episodes: Sequence[Episode]) -> None:
        self.iteration += 1
        self.timesteps += steps
        self.episodes += len(episodes)
        self._recent.extend(episodes)

    def forget_episodes(self) -> None:
        """For when the task has changed, so that its mean holds no score of the old one."""
        self._recent.clear()

    def columns(self, info_keys: List[str]) -> Dict[str, float]:
        recent = list(self._recent)
        return {
            "iteration": self.iteration,
            "timesteps": self.timesteps,
            "episodes": self.episodes,
            "return_mean": mean([episode.score for episode in recent]),
            "length_mean": mean([episode.length for episode in recent]),
            **{f"info_{key}": value for key, value in mean_info(recent, info_keys).items()},
        }

    def state(self) -> Dict[str, Any]:
        recent = [
            [score, length, {key: value for key, value in info.items() if math.isfinite(value)}]
            for score, length, info in self._recent
        ]
        return {"episodes": self.episodes, "elapsed": self.elapsed, "start_time": self.start_time, "recent": recent}

    def load_state(self, iteration: int, timesteps: int, state: Dict[str, Any]) -> None:
        self.iteration, self.timesteps, self.episodes = iteration, timesteps, state["episodes"]
        self.elapsed, self.start_time = state["elapsed"], state["start_time"]
        self._recent.extend(Episode(*entry) for entry in state["recent"])
