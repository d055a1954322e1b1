"""For episodes that all terminate at one step: that length, and which step an observation is from."""

from typing import Any, Dict, Optional, Tuple

import numpy as np

from trpo_kfac.rollouts.moments import Moments

_NEVER = 2**62


class FixedLength:
    """Finds out whether episodes always terminate at the same step, so that no action can lengthen or shorten one."""

    def __init__(self) -> None:
        self._earliest_end = _NEVER  # the lowest index of a step that terminated
        self._latest_survived = -1  # the highest index of one that didn't

    @property
    def value(self) -> Optional[int]:
        """None until an episode has terminated, and for good once two lengths have differed."""
        return self._earliest_end + 1 if self._latest_survived < self._earliest_end < _NEVER else None

    def update(self, steps: np.ndarray, terminated: np.ndarray) -> None:
        """`steps` are indices within episodes."""
        if terminated.any():
            self._earliest_end = min(self._earliest_end, int(steps[terminated].min()))
        self._latest_survived = max(self._latest_survived, int((steps - terminated).max()))

    def state(self) -> Dict[str, Any]:
        return {"earliest_end": self._earliest_end, "latest_survived": self._latest_survived}

    def load_state(self, state: Dict[str, Any]) -> None:
        """A critic that was trained without this record has learnt the values of episodes of any length."""
        self._earliest_end = state.get("earliest_end", _NEVER)
        self._latest_survived = state.get("latest_survived", _NEVER)


class StepEstimate:
    """A least-squares line from the observation's most telling column to the step's index.

    It is exact where a column counts the steps, in any unit and either direction. With no such column, it is near
    the mean index.
    """

    def __init__(self, columns: int) -> None:
        self._moments = Moments((columns + 1,))  # of the columns, and then of the index
        self._covariances = np.zeros(columns)  # of each column with the index

    def update(self, vectors: np.ndarray, steps: np.ndarray) -> None:
        """Take in raw observations [B, columns], and their indices [B]."""
        if not len(steps):
            return
        rows, moments = np.column_stack([vectors, steps]).astype(np.float64), self._moments
        before = rows[:, :-1] - moments.mean[:-1]
        moments.update(rows)
        products = (rows[:, -1] - moments.mean[-1]) @ before
        self._covariances += (products - len(rows) * self._covariances) / moments.count

    def __call__(self, inputs: Any, shift: np.ndarray, scale: np.ndarray) -> Tuple[Any, float]:
        """The indices, and the standard deviation of their error.

        `inputs` are a network's, as an array or a tensor. They begin with the columns as (raw - shift) * scale.
        """
        mean, variance = self._moments.mean, self._moments.variance
        if not self._covariances.any():
            return float(mean[-1]), float(variance[-1] ** 0.5)
        slopes = self._covariances / np.where(variance[:-1] > 0, variance[:-1], np.inf)
        explained = slopes * self._covariances
        best = int(np.argmax(explained))
        intercept = mean[-1] + slopes[best] * (shift[best] - mean[best])
        steps = inputs[:, best] * float(slopes[best] / scale[best]) + float(intercept)
        return steps, float(max(variance[-1] - explained[best], 0) ** 0.5)

    def state(self) -> Dict[str, Any]:
        return {**self._moments.state(), "covariances": self._covariances.copy()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._moments.load_state(state)
        self._covariances = np.array(state["covariances"])
