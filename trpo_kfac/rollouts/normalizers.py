"""Running statistics of observations, rewards and advantages. Only `update` and `take_in` change them."""

from typing import Any, Dict, Tuple

import numpy as np

from trpo_kfac.config.schema import InputsConfig, RewardsConfig
from trpo_kfac.rollouts.returns import standardize

LARGEST_ADVANTAGE_SPREAD = 2.0  # of a normalised batch
LARGEST_RETURN = 3.0  # in the learner's units, with rewards.scale=largest


class Moments:
    """Mean and variance of all rows so far, merged batch by batch (Chan et al. 1979) in float64."""

    def __init__(self, shape: Tuple[int, ...] = ()) -> None:
        self.count = 0
        self.mean, self.variance = np.zeros(shape), np.ones(shape)

    def update(self, rows: np.ndarray) -> None:
        rows, size = rows.astype(np.float64), len(rows)
        mean = np.add.reduce(rows) / size  # on a few rows, several times quicker than mean() and var()
        variance = np.add.reduce(np.square(rows - mean)) / size
        self.count += size
        share, shift = size / self.count, mean - self.mean
        self.mean = self.mean + share * shift
        self.variance = (1 - share) * self.variance + share * variance + share * (1 - share) * shift**2

    def state(self) -> Dict[str, Any]:
        return {"count": self.count, "mean": np.array(self.mean), "variance": np.array(self.variance)}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.count, self.mean, self.variance = state["count"], state["mean"], state["variance"]


class ObservationNormalizer:
    """clip((x - mean) / max(sqrt(variance + 1e-8), min_std)) on the continuous columns.

    The others pass. With `scale_categories`, a one-hot is scaled to a mean square of 1, which the continuous have too.
    """

    def __init__(self, config: InputsConfig, continuous: np.ndarray, category_counts: Any = 1) -> None:
        self._other_scale = np.sqrt(category_counts) if config.scale_categories else 1
        self._columns, self._min_std = continuous & config.normalize, config.min_std
        self.clip = np.where(self._columns, config.clip, np.inf)
        self._moments = Moments(continuous.shape)
        self._refresh()

    @property
    def needs_warmup(self) -> bool:
        return bool(self._columns.any()) and not self._moments.count

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        scaled = (vectors - self.shift) * self.scale
        return np.minimum(np.maximum(scaled, -self.clip), self.clip).astype(np.float32)

    def in_float32(self, vectors: np.ndarray) -> np.ndarray:
        """The same but for rounding, and several times as fast on many samples."""
        scaled, clip = vectors - self.shift.astype(np.float32), self.clip.astype(np.float32)
        scaled *= self.scale.astype(np.float32)
        return np.minimum(np.maximum(scaled, -clip, out=scaled), clip, out=scaled)

    def update(self, vectors: np.ndarray) -> None:
        self._moments.update(vectors)
        self._refresh()

    def state(self) -> Dict[str, Any]:
        return self._moments.state()

    def load_state(self, state: Dict[str, Any]) -> None:
        self._moments.load_state(state)
        self._refresh()

    def _refresh(self) -> None:
        self.shift = np.where(self._columns, self._moments.mean, 0)
        spread = np.maximum(np.sqrt(self._moments.variance + 1e-8), self._min_std)
        self.scale = np.where(self._columns, 1 / spread, self._other_scale)


class RewardNormalizer:
    """Divides rewards by a running measure of size. Their mean stays: shifting it would change the task."""

    def __init__(self, config: RewardsConfig) -> None:
        self._config = config
        self.moments = Moments()
        self._largest = 0.0  # of the discounted sums' sizes
        self.horizon_factor = 1.0  # under a longer horizon, rewards shrink by this so that values keep their size

    @property
    def has_seen_reward(self) -> bool:
        return bool(self.moments.count and (self.moments.mean or self.moments.variance))

    @property
    def scale(self) -> float:
        """The env's reward units in one of the learner's."""
        return self.horizon_factor * float(self.scale_for(self.moments.mean, self.moments.variance))

    def __call__(self, rewards: np.ndarray) -> np.ndarray:
        return self.scaled(rewards, self.scale_for(self.moments.mean, self.moments.variance))

    def update(self, rewards: np.ndarray, discounted_sums: np.ndarray) -> None:
        self.moments.update(self.measured(rewards, discounted_sums).ravel())
        self._largest = max(self._largest, float(np.abs(discounted_sums).max()))

    def measured(self, rewards: np.ndarray, discounted_sums: np.ndarray) -> np.ndarray:
        """The one of the two whose moments it keeps."""
        return discounted_sums if self._config.scale == "return" else rewards

    def scale_for(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        size, spread = np.abs(mean), np.sqrt(variance)
        if self._config.scale == "none":
            return np.ones_like(size)
        if self._config.scale == "largest":
            return np.full_like(size, self._largest / LARGEST_RETURN or 1.0)
        return np.where(spread > 1e-4 * size, spread, np.where(size, size, 1))  # a constant has no spread to divide by

    def scaled(self, rewards: np.ndarray, scale: np.ndarray) -> np.ndarray:
        clip = self._config.clip or np.inf
        return np.clip(rewards / scale, -clip, clip) / self.horizon_factor

    def state(self) -> Dict[str, Any]:
        largest = {"largest": self._largest} if self._config.scale == "largest" else {}
        return {**self.moments.state(), "stretch": self.horizon_factor, **largest}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.moments.load_state(state)
        self.horizon_factor = state.get("stretch", 1.0)  # imported and older checkpoints have none
        self._largest = state.get("largest", 0.0)


class AdvantageNormalizer:
    """Centres a batch's advantages, and divides them by a running mean of the batches' standard deviations.

    A batch's own standard deviation is largest when it holds a rare event, such as a fall. Dividing by that
    alone, as a decay of 0 does, counts those events for less than they cost.
    """

    def __init__(self, decay: float) -> None:
        self._decay = decay
        self.usual_spread = 0.0  # until a batch has had one

    def take_in(self, advantages: np.ndarray, floor: float) -> np.ndarray:
        spread, decay = float(advantages.std()), self._decay if self.usual_spread else 0
        self.usual_spread = decay * self.usual_spread + (1 - decay) * spread
        return standardize(advantages, floor, max(self.usual_spread, spread / LARGEST_ADVANTAGE_SPREAD))
