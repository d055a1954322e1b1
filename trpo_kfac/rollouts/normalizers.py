"""Running statistics of observations, rewards and advantages. Each class has an `update` that changes them."""

from typing import Any, Dict

import numpy as np

from trpo_kfac.config.schema import Config, InputsConfig
from trpo_kfac.rollouts.episode_clock import FixedLength
from trpo_kfac.rollouts.moments import Moments
from trpo_kfac.rollouts.outliers import UsualRange, follows_the_state, with_terminal_reward
from trpo_kfac.rollouts.returns import standardize
from trpo_kfac.rollouts.sensor_ranges import SensorRanges

LARGEST_RETURN = 3.0  # in the learner's units, with rewards.scale=largest
OUTLYING_REWARD = 10  # what such a reward counts as, in widths of the usual range: still far more than any other
UPPER_END = 0.9  # the quantile of the first rewards that counts as their best; a rare jackpot lies above it
EPSILON = 1e-8  # added to a variance, as other trainers' normalisers do


class ObservationNormalizer:
    """clip((x - mean) / max(sqrt(variance + epsilon), min_std)) on the continuous columns.

    Outliers are kept out of the mean and the variance. Other columns are left as they are, except that
    `scale_categories` scales a one-hot to a mean square of 1, like that of the continuous columns.
    """

    def __init__(self, config: InputsConfig, continuous: np.ndarray, category_counts: Any = 1) -> None:
        self._other_scale = np.sqrt(category_counts) if config.scale_categories else 1
        self._columns = continuous & config.normalize
        self._min_std = config.min_std
        self.clip = np.where(self._columns, config.clip, np.inf)
        self._moments = Moments(continuous.shape)
        self._ranges = SensorRanges(len(continuous))
        self._is_scale_free = True  # whether epsilon shrinks for a column of tiny numbers
        self.dtype = "float32"  # of the first vectors. Others are cast to it, so that they round as in training.
        self._refresh()

    @property
    def needs_warmup(self) -> bool:
        return bool(self._columns.any()) and not self._moments.count

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        scaled = (vectors.astype(self.dtype, copy=False) - self.shift) * self.scale
        return np.minimum(np.maximum(scaled, -self.clip), self.clip).astype(np.float32)

    def in_float32(self, vectors: np.ndarray) -> np.ndarray:
        """As `__call__` but for rounding, and several times as fast on many samples."""
        centred = vectors.astype(self.dtype, copy=False) - self.shift.astype(self.dtype)
        scaled = centred.astype(np.float32, copy=False)
        scaled *= self.scale.astype(np.float32)
        clip = self.clip.astype(np.float32)
        return np.minimum(np.maximum(scaled, -clip, out=scaled), clip, out=scaled)

    def update(self, vectors: np.ndarray) -> None:
        if not self._moments.count:
            self.dtype = vectors.dtype.name
        vectors = vectors.astype(self.dtype, copy=False)
        had_outlier = self._ranges.update(vectors)
        vectors = self._ranges.limited(vectors)
        if had_outlier.any():  # those columns' statistics restart from this batch
            self._moments.mean = np.where(had_outlier, vectors.mean(axis=0), self._moments.mean)
            self._moments.variance = np.where(had_outlier, vectors.var(axis=0), self._moments.variance)
        self._moments.update(vectors)
        self._refresh()

    def state(self) -> Dict[str, Any]:
        return {
            **self._moments.state(),
            **self._ranges.state(),
            "is_scale_free": self._is_scale_free,
            "dtype": self.dtype,
        }

    def load_state(self, state: Dict[str, Any]) -> None:
        self._moments.load_state(state)
        if "values" in state:
            self._ranges.load_state(state)
        elif self._moments.count:
            self._ranges.assume_spread(self._moments.mean, np.sqrt(self._moments.variance))
        self._is_scale_free = state.get("is_scale_free", False)  # imported and older policies were trained without
        self.dtype = state.get("dtype", "float32")
        self._refresh()

    def _refresh(self) -> None:
        self.shift = np.where(self._columns, self._moments.mean, 0)
        variance = self._moments.variance
        rounding = np.square(1e-6 * self._moments.mean)  # the variance that float32's rounding alone could give
        if self.dtype == "float64":  # a column that varies by more than its own rounding needs no such floor
            rounding = np.where(variance > np.square(1e-13 * self._moments.mean), 0, rounding)
        epsilon = np.clip(1e-4 * variance + rounding, 1e-26, EPSILON) if self._is_scale_free else EPSILON
        spread = np.maximum(np.sqrt(variance + epsilon), self._min_std)
        self.scale = np.where(self._columns, 1 / spread, self._other_scale)


class RewardNormalizer:
    """Subtracts an offset from the rewards, limits outliers, and divides by a running measure of size.

    The offset is the median of the first rewards, unless episodes of several lengths have terminated by then. Without
    it, a constant in the reward would swell the scale, and the critic would begin far from its targets. The task stays
    the same: once lengths differ, a step that terminates gets back all the offsets that would have followed.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._gamma = config.rewards, config.gamma
        is_endless = config.gamma < 1 and config.rollout.bootstrap_time_limits
        # The published recipes and the zoos' settings clip rewards, and an offset would change what they clip.
        mimics_other_trainers = config.rewards.clip is not None and not config.exploration.adaptive
        self._centres = is_endless and config.rewards.scale != "none" and not mimics_other_trainers
        self._usual_range = UsualRange()
        self.fixed_length = FixedLength()
        self._offset = 0.0
        self.horizon_factor = 1.0  # under a longer horizon, rewards shrink by this so that values keep their size
        self._restart()

    def _restart(self) -> None:
        """Forget the rewards' size."""
        self.moments = Moments()
        self._largest = 0.0  # the largest absolute discounted sum so far
        self._sums = np.zeros(1)  # [N], the discounted rewards of the episodes under way

    @property
    def has_seen_reward(self) -> bool:
        """Whether any reward has differed from the offset."""
        return bool(self.moments.count and (self.moments.mean or self.moments.variance))

    @property
    def offset(self) -> float:
        return self._offset if self._centres else 0.0

    @property
    def scale(self) -> float:
        """The env's reward units in one of the learner's."""
        return self.horizon_factor * float(self.scale_for(self.moments.mean, self.moments.variance))

    @property
    def gamma(self) -> float:
        """That of the present horizon."""
        return 1 - (1 - self._gamma) / self.horizon_factor

    @property
    def value_offset(self) -> float:
        """The discounted sum of the offset over an endless episode."""
        return self.offset and self.offset * self.horizon_factor / (1 - self._gamma)

    def in_env_units(self, values: Any, steps: Any, error: float = 0.0) -> Any:
        """Convert a critic's predictions, for steps with these indices, to the env's returns. Both may be tensors.

        With an `error`, each index is taken as uniform around the given one, with that standard deviation.
        """
        length = self.fixed_length.value
        if not (length and self.offset):
            return values * self.scale + self.value_offset
        gamma = self.gamma
        reach = 3**0.5 * error
        fewest_left = length - reach - steps
        fewest_left = (abs(fewest_left) - abs(fewest_left - length) + length) / 2  # clipped, as tensors can be too
        discount_at_the_end = gamma**fewest_left * float(np.mean(gamma ** np.linspace(0, 2 * reach, 100)))
        return values * self.scale + self.value_offset * (1 - discount_at_the_end)

    def __call__(self, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        return self.scaled(rewards, terminated, self.scale_for(self.moments.mean, self.moments.variance))

    def update(self, rewards: np.ndarray, terminated: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Add the next steps [T, N], with their indices in their episodes. Returns the numbers added to `moments`."""
        self.fixed_length.update(steps, terminated)
        if not self.moments.count and (self.fixed_length.value or not terminated.any()):
            self._offset = self._first_offset(rewards)
        if self._usual_range.update(with_terminal_reward(rewards, terminated)):
            self._restart()  # an earlier reward has proved to be an outlier
        rewards = self._centred(rewards.astype(np.float64), terminated)
        sums = np.empty(rewards.shape)
        self._sums = np.resize(self._sums, rewards.shape[1])  # env.num_envs changes only where all episodes begin
        for t, carry in enumerate(self._gamma * (steps > 0).astype(np.float64)):
            sums[t] = self._sums = carry * self._sums + rewards[t]
        measured = sums if self._config.scale == "return" else rewards
        self.moments.update(measured.ravel())
        self._largest = max(self._largest, float(np.abs(sums).max()))
        return measured

    def expect(self, reward: float, is_last: bool) -> None:
        """Leave room in the `largest` scale for a reward that only relabelled steps have had so far."""
        if self.moments.count:
            forever = (reward - self.offset) / max(1 - self._gamma, 1e-3)
            self._largest = max(self._largest, abs(reward - self._last_offset if is_last else forever))

    def limited(self, rewards: np.ndarray) -> np.ndarray:
        return rewards if self._config.scale == "none" else self._usual_range.limited(rewards, OUTLYING_REWARD)

    @property
    def _last_offset(self) -> float:
        """The offset of a step that terminates."""
        return self.offset if self.fixed_length.value else self.value_offset

    def _first_offset(self, rewards: np.ndarray) -> float:
        """The median of the first rewards, or a high quantile if they are noise and the scale is `largest`.

        That scale is a replay learner's, whose values start at 0. With noisy rewards mostly below 0, such as a cost of
        random actions, unseen states look best to it, so it explores.
        """
        is_optimistic = self._config.scale == "largest" and not follows_the_state(rewards)
        return float(np.sort(rewards, axis=None)[int((UPPER_END if is_optimistic else 0.5) * rewards.size)])

    def _centred(self, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        rewards = self.limited(rewards)
        return rewards - np.where(terminated, self._last_offset, self.offset) if self.offset else rewards

    def scale_for(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The divisor that `rewards.scale` gives for these moments."""
        size, spread = np.abs(mean), np.sqrt(variance)
        if self._config.scale == "none":
            return np.ones_like(size)
        if self._config.scale == "largest":
            return np.full_like(size, self._largest / LARGEST_RETURN or 1.0)
        return np.where(spread > 1e-4 * size, spread, np.where(size, size, 1))  # a constant has no spread to divide by

    def scaled(self, rewards: np.ndarray, terminated: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """The rewards centred, divided by `scale` and clipped. The offsets that a true end gets back aren't clipped."""
        scaled = self._centred(rewards, terminated) / scale
        clip = self._config.clip
        if clip:
            returned = terminated * (self.offset - self._last_offset) / scale
            scaled = np.clip(scaled - returned, -clip, clip) + returned
        return scaled / self.horizon_factor

    def state(self) -> Dict[str, Any]:
        return {
            **self.moments.state(),
            **self._usual_range.state(),
            **self.fixed_length.state(),
            "stretch": self.horizon_factor,
            "largest": self._largest,
            "offset": self._offset,
            "sums": self._sums,
        }

    def load_state(self, state: Dict[str, Any]) -> None:
        """Imported and older checkpoints have only the moments."""
        self.moments.load_state(state)
        self._usual_range.load_state(state)
        self.fixed_length.load_state(state)
        self.horizon_factor = state.get("stretch", 1.0)
        self._largest = state.get("largest", 0.0)
        self._offset = state.get("offset", 0.0)
        self._sums = state.get("sums", self._sums)


class AdvantageNormalizer:
    """Centres a batch's advantages, and divides them by the root of a running mean of the batches' variances.

    A batch's own standard deviation is largest when it holds a rare event, such as a fall. Dividing by that
    alone, as a decay of 0 does, counts those events for less than they cost.
    """

    def __init__(self, decay: float) -> None:
        self._decay = decay
        self.usual_spread = 0.0  # until a batch has had one

    def update(self, advantages: np.ndarray, floor: float) -> np.ndarray:
        """Add a batch's variance to the running mean, and return its advantages standardised."""
        decay = self._decay if self.usual_spread else 0
        self.usual_spread = float(np.sqrt(decay * self.usual_spread**2 + (1 - decay) * float(advantages.std()) ** 2))
        return standardize(advantages, floor, self.usual_spread)
