"""Hindsight relabelling (Andrychowicz et al. 2017): a step is replayed as if a goal reached later had been the one."""

from typing import Any, Dict, Optional, Tuple

import numpy as np

from trpo_kfac.algorithms.replay.buffer import ReplayBuffer, Segments, Transitions
from trpo_kfac.config import Config
from trpo_kfac.envs.python.goals import ACHIEVED, DESIRED, METHOD, RewardOrder
from trpo_kfac.envs.spaces import ActionCodec, Spaces
from trpo_kfac.envs.spaces.views import View
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages import RunError, say
from trpo_kfac.rollouts.normalizers import ObservationNormalizer, RewardNormalizer
from trpo_kfac.rollouts.trajectory import IDLE

RELABELLED_SHARE = 0.8
MOST_MISMATCHES = 0.02  # of a batch's rewards. The buffer's float32 can move a goal across the env's threshold.


class HindsightBuffer(ReplayBuffer):
    """Targets look one step ahead: a longer one would count on the luck that the new goal was chosen for.

    It has every episode's last observation, because a true end is marked as `truncated` too.
    """

    envs: VectorEnv  # whose `compute_reward` it asks

    def __init__(
        self,
        config: Config,
        spaces: Spaces,
        observations: ObservationNormalizer,
        rewards: RewardNormalizer,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(config, spaces, observations, rewards)
        self._achieved, self._desired = (View(spaces.observation, [key]).columns for key in (ACHIEVED, DESIRED))
        self._goal, self._rng = dict(spaces.observation.parts)[DESIRED], rng
        self.is_sound = True  # until `compute_reward` has failed to give the rewards that the env paid
        self._success_ends = True  # until a real success has not ended its episode, or the reward has proved dense
        self._failure: Optional[float] = None  # what the steps that miss the goal have paid

    def learn_the_rules(self, count: int) -> None:
        """From the newest steps: whether `compute_reward` is the env's reward, and whether a success is an end."""
        numbers = np.arange(self.added - min(count, self.capacity), self.added)
        numbers = numbers[self._take("step", numbers) != IDLE]
        if not (self.is_sound and len(numbers)):
            return
        paid, ended = self._take("reward", numbers), self._take("terminated", numbers)
        try:
            computed, best = self._rewards_for(self._reached(numbers), self._take("vector", numbers)[:, self._desired])
            if np.mean(~np.isclose(computed, paid, rtol=1e-3, atol=1e-4 * np.abs(paid).max())) > MOST_MISMATCHES:
                raise _Unanswered(f"The env's rewards are not what its {METHOD} gives for the goals alone.")
        except _Unanswered as cause:
            self.is_sound = False
            say(f"warning: no goals are relabelled from here on. {cause}")
            return
        failures = paid[paid < np.float32(best)]
        self._failure = float(failures[0]) if self._failure is None and len(failures) else self._failure
        self._success_ends &= bool((failures == self._failure).all() and ended[paid >= np.float32(best)].all())
        self._rewards.expect(float(best.max()), self._success_ends)

    def with_goals_swapped(self, vectors: np.ndarray) -> np.ndarray:
        """The raw vectors, and each again with its two goals exchanged. For the normaliser, which would clip every
        relabelled goal to the same numbers if the env's own goal never moved."""
        swapped = vectors.copy()
        swapped[:, self._desired], swapped[:, self._achieved] = vectors[:, self._achieved], vectors[:, self._desired]
        return np.concatenate([vectors, swapped])

    def transitions(self, first: np.ndarray) -> Transitions:
        if not self.is_sound:
            return super().transitions(first)
        steps = self._relabelled(first)
        return Transitions(steps.inputs, steps.rewards, self._config.gamma * steps.continues, steps.next_inputs)

    def segments(self, first: np.ndarray, length: int, is_masked: bool) -> Segments:
        if not self.is_sound:
            return super().segments(first, length, is_masked)
        numbers = first + self._envs * np.arange(length)[:, None]
        steps = self._relabelled(numbers.ravel())
        if is_masked:  # an episode's last observation has no mask
            is_cut = self._take("truncated", numbers.ravel())
            steps.next_inputs["mask"][is_cut] = steps.inputs["mask"][is_cut]

        def by_time(array: Any) -> Any:
            if isinstance(array, dict):
                return {name: by_time(each) for name, each in array.items()}
            return array.reshape(*numbers.shape, *array.shape[1:])

        return Segments(*map(by_time, steps))

    def state(self) -> Dict[str, Any]:
        return {"is_sound": self.is_sound, "success_ends": self._success_ends, "failure": self._failure}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.is_sound, self._success_ends, self._failure = state["is_sound"], state["success_ends"], state["failure"]

    def _relabelled(self, numbers: np.ndarray) -> Segments:
        """Single steps [B], of which most get a goal that their episode reached from there on."""
        goals, ended = self._take("vector", numbers)[:, self._desired], self._take("terminated", numbers)
        rewards, is_cut = self._take("reward", numbers), self._take("truncated", numbers)
        has_outcome = is_cut | ~ended  # a run that was resumed with hindsight lacks its earlier last observations
        chosen = (self._rng.random(len(numbers)) < RELABELLED_SHARE) & has_outcome
        if chosen.any():
            own = numbers[chosen]
            later = own + self._envs * self._rng.integers(self._steps_left(own) + 1)
            later = np.where(self._take("terminated", later) & ~self._take("truncated", later), own, later)
            goals[chosen] = self._reached(later)
            new, best = self._rewards_for(self._reached(own), goals[chosen])
            # An end that was a success belongs to the old goal. Any other, such as a fall, stays.
            is_fall = ended[chosen] & ~(self._success_ends & (rewards[chosen] != self._failure))
            ended[chosen], rewards[chosen] = is_fall | (self._success_ends & (new >= best)), new

        def normalize(vectors: np.ndarray) -> np.ndarray:
            vectors = vectors.copy()
            vectors[np.ix_(chosen, self._desired)] = goals[chosen]
            return self._normalizer.in_float32(vectors)

        inputs = self._inputs(self._observations(numbers), numbers, self._take("step", numbers), normalize)
        inputs["action"] = self._take("action", numbers)
        continues = ~ended & (~is_cut | self._config.rollout.bootstrap_time_limits)
        next_inputs, scaled = self._next_inputs(numbers, normalize), self._rewards(rewards, ended)
        return Segments(inputs, scaled, next_inputs, continues, np.ones(len(numbers), bool))

    def _steps_left(self, numbers: np.ndarray) -> np.ndarray:
        """How many more steps of their episodes the buffer has, by bisection on the steps' indices."""
        indices, left = self._take("step", numbers), np.zeros(len(numbers), int)
        for bit in reversed(range((self.capacity // self._envs).bit_length())):
            later = numbers + self._envs * (left + 2**bit)
            left += 2**bit * ((later < self.added) & (self._take("step", later) == indices + left + 2**bit))
        return left

    def _reached(self, numbers: np.ndarray) -> np.ndarray:
        """The goals that these steps achieved."""
        return self._next_observations(numbers)["vector"][:, self._achieved]

    def _rewards_for(self, achieved: np.ndarray, desired: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        """What the env pays for these, and what it pays for reaching `desired` exactly."""
        goals = (self._decoded(np.concatenate([each, desired])) for each in (achieved, desired))
        answer = self.envs.carry_out(RewardOrder("call", METHOD, tuple(goals), {}))[0].value
        if isinstance(answer, str) or not np.isfinite(answer).all():
            cause = answer if isinstance(answer, str) else "a reward that is not finite"
            raise _Unanswered(f"With an empty info, {METHOD} gave {cause}. Mend it, or set replay.hindsight=false.")
        return answer[: len(achieved)], answer[len(achieved) :]

    def _decoded(self, columns: np.ndarray) -> np.ndarray:
        space = self._goal
        if space.categories:
            parts = np.split(columns, np.cumsum(space.categories)[:-1], axis=1)
            return ActionCodec(space).to_env(np.stack([part.argmax(axis=1) for part in parts], axis=1))
        return columns.astype(space.dtype).reshape(len(columns), *space.shape)


class _Unanswered(RunError):
    pass
