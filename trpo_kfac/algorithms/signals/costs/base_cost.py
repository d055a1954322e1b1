"""The part of each step's cost that no policy avoids. Left in, it would drown the part that a policy can change."""

from typing import Any, Dict, Optional, Sequence, Tuple

import numpy as np

from trpo_kfac.rollouts.episodes import Episode
from trpo_kfac.rollouts.trajectory import IDLE


class BaseCost:
    """The least that the n-th step of an episode has cost, for each n.

    It is 0 once an episode has ended sooner than another, because ending early is a way to avoid it.
    """

    def __init__(self, shortest: Optional[int] = None) -> None:
        self._least = np.zeros(0)  # by the step's index in its episode
        self._visits = np.zeros(0, np.int64)
        self._shortest = shortest  # of the episodes' lengths

    def split(
        self, costs: np.ndarray, terminated: np.ndarray, steps: np.ndarray, episodes: Sequence[Episode]
    ) -> Tuple[np.ndarray, float]:
        """Takes in a batch [T, N]. Returns its costs without the base, and the mean base of an episode's steps."""
        is_real, steps = steps != IDLE, steps.astype(np.int64)
        lengths = [episode.length for episode in episodes] + (steps[is_real & terminated] + 1).tolist()
        if self._shortest is not None:
            lengths.append(self._shortest)
        self._shortest = min(lengths, default=None)
        if not is_real.any():
            return costs, 0.0
        self._take_in(costs[is_real], steps[is_real])
        if self._shortest is not None and self._shortest < len(self._least):
            return costs, 0.0
        # One visit can't show what is avoidable, so such a step gets the least of all.
        base = np.where(self._visits > 1, self._least, self._least[self._visits > 0].min())
        return costs - is_real * base[steps], float(base.mean())

    def state(self) -> Dict[str, Any]:
        return {"least": self._least, "visits": self._visits, "shortest": self._shortest}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._least, self._visits, self._shortest = state["least"], state["visits"], state["shortest"]

    def _take_in(self, costs: np.ndarray, steps: np.ndarray) -> None:
        more = (0, max(0, steps.max() + 1 - len(self._least)))
        self._least = np.pad(self._least, more)
        self._visits = np.pad(self._visits, more)
        self._least[steps[self._visits[steps] == 0]] = np.inf
        np.minimum.at(self._least, steps, costs)
        np.add.at(self._visits, steps, 1)
