"""The replay buffer: the latest steps of N envs, raw, in arrays that are allocated once.

Steps are numbered by time and then env, so step i + N follows step i. Each observation is kept once: what a step led to
is the next step's observation. Only where an episode was cut is its last observation kept aside.
"""

import itertools
from typing import Callable, Dict, NamedTuple, Sequence

import numpy as np

from trpo_kfac.config import Config
from trpo_kfac.envs.spaces import ActionCodec, Spaces
from trpo_kfac.envs.step_layout import layout, stacked_frames, step_bytes
from trpo_kfac.messages import InputError
from trpo_kfac.nets.model import take
from trpo_kfac.rollouts.normalizers import ObservationNormalizer, RewardNormalizer
from trpo_kfac.rollouts.trajectory import IDLE, Arrays, Inputs, Trajectory, as_rows
from trpo_kfac.system.ram import room

Normalize = Callable[[np.ndarray], np.ndarray]


class Steps(NamedTuple):
    """Consecutive steps, as the buffer takes them in and as they are saved."""

    arrays: Arrays  # [T * N, ...], with the names of `layout`; "forbidden" may be missing, or come as a "mask"
    finals: Arrays  # observations: one for each step that is `truncated`, and then N that follow the last steps


class Transitions(NamedTuple):
    """A target is returns + discounts * (the value at next_inputs)."""

    inputs: Inputs  # [B, ...], with the sample that was played as "action"
    returns: np.ndarray  # [B], the discounted sum of up to n rewards, in the learner's units
    discounts: np.ndarray  # [B]; 0 after a true end
    next_inputs: Inputs

    def rows(self, which: slice) -> "Transitions":
        inputs, next_inputs = take(self.inputs, which), take(self.next_inputs, which)
        return Transitions(inputs, self.returns[which], self.discounts[which], next_inputs)


class Segments(NamedTuple):
    """S runs of L consecutive steps of one env each. Arrays are [L, S, ...], and a segment may cross episodes."""

    inputs: Inputs  # with the sample that was played as "action"
    rewards: np.ndarray  # in the learner's units
    next_inputs: Inputs
    continues: np.ndarray  # whether the value at `next_inputs` counts
    ends: np.ndarray  # whether the episode ended, in either way


def capacity(config: Config) -> int:
    """`replay.size` in whole rounds of the envs, or all of the run's steps if those are fewer."""
    envs = config.env.num_envs
    return -(-min(config.replay.size, config.steps + config.batch_size) // envs) * envs


def require_buffer_memory(config: Config, spaces: Spaces, vector_dtype: str = "float32") -> None:
    """The buffer's pages are touched only as it fills, so without this a run would die late."""
    step = step_bytes(layout(config, spaces, vector_dtype))
    gigabytes = capacity(config) * float(step) / 2**30
    machine = room()
    limit = min(config.limits.replay_gb, machine.gigabytes)
    if gigabytes > limit:
        is_ours = limit < machine.gigabytes
        bound = f"limits.replay_gb={limit:g}" if is_ours else machine.text
        raise InputError(
            f"A replay buffer of {capacity(config):,} steps needs {gigabytes:,.1f} GB, more than {bound}. "
            f"Lower replay.size to {int(limit * 2**30 / step)} or less{', or raise that limit' * is_ours}."
        )


def _side_by_side(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Joined along their channels. Copying a channel at a time is several times as quick as `np.concatenate`."""
    return np.stack([frame[..., channel] for frame in frames for channel in range(frame.shape[-1])], axis=-1)


def _packed(arrays: Arrays) -> Arrays:
    """With any "mask" as the bits of "forbidden"."""
    arrays = dict(arrays)
    if "mask" in arrays:
        arrays["forbidden"] = np.packbits(~arrays.pop("mask"), axis=1)
    return arrays


class ReplayBuffer:
    def __init__(
        self, config: Config, spaces: Spaces, observations: ObservationNormalizer, rewards: RewardNormalizer
    ) -> None:
        """The normalisers are applied as they are when steps are drawn."""
        self._config, self._normalizer, self._rewards = config, observations, rewards
        self._envs, self._frames = config.env.num_envs, stacked_frames(config, spaces)
        self.capacity, self._actions = capacity(config), ActionCodec(spaces.action)
        looks_back = max(self._frames, config.inputs.past_observations)
        self.span = self.capacity + looks_back * self._envs  # with the steps that the oldest ones look back at
        self._length = self.span + self._envs  # and with the observations that follow the newest
        self._spaces, self._choices = spaces, sum(spaces.action.categories)
        self._arrays: Arrays = {}
        self._allocate([name for name in layout(config, spaces, "float32") if name != "forbidden"], "float32")
        self._finals: Dict[int, Arrays] = {}  # by the number of the step that was cut, oldest first
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add_trajectory(self, batch: Trajectory) -> None:
        ends = {"terminated": batch.terminated, "truncated": batch.truncated}
        played = {"step": batch.inputs["step"], "action": batch.outputs["samples"], "reward": batch.rewards}
        arrays, finals = as_rows({**batch.observations, **played, **ends}), dict(batch.final_observations)
        if self._choices:
            arrays["mask"], finals["mask"] = as_rows(batch.inputs)["mask"], batch.final_inputs["mask"]
        for each in (arrays, finals) if "image" in arrays else ():
            each["image"] = each["image"][..., -self._arrays["image"].shape[-1] :]  # the newest frame
        self.add(Steps(arrays, finals))

    def add(self, steps: Steps) -> None:
        arrays, finals, envs = _packed(steps.arrays), _packed(steps.finals), self._envs
        if self._arrays["vector"].dtype != self._normalizer.dtype and not self.added:
            require_buffer_memory(self._config, self._spaces, self._normalizer.dtype)
            self._allocate(["vector"], self._normalizer.dtype)
        if "forbidden" not in self._arrays and any(np.any(each.get("forbidden")) for each in (arrays, finals)):
            self._allocate(["forbidden"], self._normalizer.dtype)
            for final in self._finals.values():
                final["forbidden"] = np.zeros_like(self._arrays["forbidden"][0])
        for each in (arrays, finals) if "forbidden" in self._arrays else ():
            each.setdefault("forbidden", np.zeros((len(each["vector"]), self._arrays["forbidden"].shape[1]), np.uint8))
        self._cut_restarted_episodes(arrays["step"][:envs])
        numbers = self.added + np.arange(len(arrays["step"]))
        for index, number in enumerate(numbers[arrays["truncated"]].tolist()):
            self._finals[number] = {name: finals[name][index].copy() for name in self._observed}
        for name, array in self._arrays.items():
            array[numbers[-self.span :] % self._length] = arrays[name][-self.span :]
        self.added += len(numbers)
        for name in self._observed:
            self._arrays[name][(self.added + np.arange(envs)) % self._length] = finals[name][-envs:]
        for number in list(itertools.takewhile(lambda number: number < self.added - self.span, self._finals)):
            del self._finals[number]

    def steps_in(self, size: int) -> int:
        """The steps that fit into this many bytes, in whole rounds of the envs; at least one round."""
        return max(1, size // sum(array[: self._envs].nbytes for array in self._arrays.values())) * self._envs

    def first_of(self, steps: Steps, count: int) -> Steps:
        arrays = steps.arrays
        if count >= len(arrays["step"]):
            return steps
        cut, following = np.count_nonzero(arrays["truncated"][:count]), slice(count, count + self._envs)
        finals = {name: np.concatenate([steps.finals[name][:cut], arrays[name][following]]) for name in steps.finals}
        return Steps(take(arrays, slice(count)), finals)

    def as_new_episodes(self, steps: Steps) -> Steps:
        """For steps that follow a gap, so that no target and no stack of observations reaches across it."""
        indices = steps.arrays["step"]
        return steps._replace(
            arrays={**steps.arrays, "step": np.minimum(indices, np.arange(len(indices)) // self._envs)}
        )

    def steps(self, first: int, count: int) -> Steps:
        """Within the latest `span`, in whole rounds of the envs."""
        numbers = np.arange(first, first + count)
        arrays = {name: self._take(name, numbers) for name in self._arrays}
        cut = [self._finals[number] for number in numbers[arrays["truncated"]].tolist()]
        following = first + count + np.arange(self._envs)
        finals = {
            name: np.stack([*(each[name] for each in cut), *self._take(name, following)]) for name in self._observed
        }
        return Steps(arrays, finals)

    def by_time(self, name: str) -> np.ndarray:
        """[T, N]: one entry of `layout`, for all steps."""
        return self._take(name, np.arange(self.added - len(self), self.added).reshape(-1, self._envs))

    def sample(self, size: int, rng: np.random.Generator) -> Transitions:
        numbers = self.added - 1 - rng.integers(len(self), size=size)
        is_idle = self._take("step", numbers) == IDLE
        if is_idle.any() and not is_idle.all():
            numbers[is_idle] = rng.choice(numbers[~is_idle], np.count_nonzero(is_idle))
        return self.transitions(numbers)

    def transitions(self, first: np.ndarray) -> Transitions:
        """From these steps to `sac.return_steps` later. They stop short at an episode's end and at the newest step."""
        config, last = self._config, first
        returns, discounts = self._scaled_rewards(first), np.full(len(first), config.gamma)
        for _ in range(config.sac.return_steps - 1):
            has_ended = self._take("terminated", last) | self._take("truncated", last)
            goes_on = ~has_ended & (last + self._envs < self.added)
            last = last + self._envs * goes_on
            returns = returns + goes_on * discounts * self._scaled_rewards(last)
            discounts = np.where(goes_on, config.gamma * discounts, discounts)
        is_cut = self._take("truncated", last)
        discounts[self._take("terminated", last) | (is_cut & (not config.rollout.bootstrap_time_limits))] = 0
        inputs = self._inputs(self._observations(first), first, self._take("step", first), self._normalizer)
        next_inputs = self._next_inputs(last, self._normalizer)
        return Transitions({**inputs, "action": self._take("action", first)}, returns, discounts, next_inputs)

    def segments(self, first: np.ndarray, length: int, is_masked: bool) -> Segments:
        """From these steps on. Each must be followed by `length` - 1 more.

        An episode's last observation has no mask. So if the env `is_masked`, the one before stands in for it.
        """
        normalize = self._normalizer.in_float32
        numbers = first + self._envs * np.arange(length + 1)[:, None]
        rows, played = numbers.ravel(), numbers[:-1]
        steps = self._take("step", numbers)
        steps[-1] = steps[-2] + 1  # the newest observation has no entry yet, and after an end this one isn't used
        seen = self._inputs(self._observations(rows), rows, steps.ravel(), normalize)
        seen = {name: array.reshape(*numbers.shape, *array.shape[1:]) for name, array in seen.items()}
        inputs, next_inputs = take(seen, slice(-1)), take(seen, slice(1, None))
        terminated, is_cut = self._take("terminated", played), self._take("truncated", played)
        if is_cut.any():
            finals = take(inputs, is_cut) if is_masked else self._next_inputs(played[is_cut], normalize)
            next_inputs = {name: array.copy() for name, array in next_inputs.items()}
            for name, array in next_inputs.items():
                array[is_cut] = finals[name]
        continues = ~terminated & (~is_cut | self._config.rollout.bootstrap_time_limits)
        inputs["action"], rewards = self._take("action", played), self._scaled_rewards(played)
        return Segments(inputs, rewards, next_inputs, continues, terminated | is_cut)

    def _allocate(self, names: Sequence[str], vector_dtype: str) -> None:
        """Vectors are kept as exactly as the normaliser reads them, and masks only once one has forbidden something."""
        entries = layout(self._config, self._spaces, vector_dtype)
        for name in names:
            shape, dtype = entries[name]
            self._arrays[name] = np.zeros((self._length, *shape), dtype)
        self._observed = [name for name in ("vector", "image", "forbidden") if name in self._arrays]

    def _scaled_rewards(self, numbers: np.ndarray) -> np.ndarray:
        return self._rewards(self._take("reward", numbers), self._take("terminated", numbers))

    def _next_observations(self, numbers: np.ndarray) -> Arrays:
        """What these steps led to, which at a time limit is the episode's last observation."""
        following = self._observations(numbers + self._envs)
        for row in np.flatnonzero(self._take("truncated", numbers)):
            for name, final in self._finals[numbers[row]].items():
                following[name][row] = final
        return following

    def _next_inputs(self, numbers: np.ndarray, normalize: Normalize) -> Inputs:
        steps = self._take("step", numbers) + 1
        return self._inputs(self._next_observations(numbers), numbers + self._envs, steps, normalize)

    def _cut_restarted_episodes(self, first_steps: np.ndarray) -> None:
        """`resume` starts new episodes. Those that were under way end as at a time limit."""
        newest = self.added - self._envs + np.arange(self._envs)
        has_ended = self._take("terminated", newest) | self._take("truncated", newest)
        has_ended |= self._take("step", newest) == IDLE
        for number in newest[(first_steps == 0) & ~has_ended & (newest >= 0)].tolist():
            self._arrays["truncated"][number % self._length] = True
            self._finals[number] = self._observations(np.int64(number + self._envs))

    def _take(self, name: str, numbers: np.ndarray) -> np.ndarray:
        return self._arrays[name].take(numbers % self._length, axis=0)

    def _observations(self, numbers: np.ndarray) -> Arrays:
        return {name: self._take(name, numbers) for name in self._observed}

    def _inputs(self, observations: Arrays, numbers: np.ndarray, steps: np.ndarray, normalize: Normalize) -> Inputs:
        """As `Actor.inputs`, with the episode's past read from the steps before."""
        config, envs = self._config.inputs, self._envs
        past = np.minimum(steps, numbers // envs)
        columns = [normalize(observations["vector"])]
        for back in range(1, config.past_observations + 1):
            columns.append(normalize(self._take("vector", numbers - back * envs)) * (past >= back)[:, None])
        if config.previous_action:
            columns.append(self._actions.features(self._take("action", numbers - envs)) * (past > 0)[:, None])
        vector = np.concatenate(columns, axis=1) if len(columns) > 1 else columns[0]
        inputs = {**observations, "vector": vector, "step": steps}
        if "forbidden" in inputs:
            inputs["mask"] = np.unpackbits(~inputs.pop("forbidden"), axis=1, count=self._choices).view(bool)
        elif self._choices:
            inputs["mask"] = np.ones((len(vector), self._choices), bool)
        if self._frames > 1:
            older = [self._take("image", numbers - envs * np.minimum(past, back)) for back in range(1, self._frames)]
            inputs["image"] = _side_by_side([*reversed(older), observations["image"]])
        return inputs
