"""Gym envs, stepped one after another in this process."""

import contextlib
import traceback
from typing import Any, Callable, Iterator, List, Optional

import numpy as np

from trpo_kfac.config.schema import EnvConfig
from trpo_kfac.envs.observations import ObservationCodec, Observations
from trpo_kfac.envs.single import SingleEnv
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.envs.vector import Step, VectorEnv
from trpo_kfac.messages.errors import InputError, RunError


class GymEnvs(VectorEnv):
    backend = "gym"

    def __init__(self, make: Callable[[], SingleEnv], indices: range, seed: int, config: EnvConfig) -> None:
        """`indices` are these envs' places among all of the run's, for seeds and messages."""
        self.num_envs = len(indices)
        self._indices, self._info_keys = indices, config.wanted_info
        self._seed: Optional[int] = seed
        with contextlib.ExitStack() as stack:
            self._envs: List[SingleEnv] = []
            for _ in indices:
                self._envs.append(make())
                stack.callback(self._envs[-1].outer.close)
            self.spaces = Spaces.of(self._envs[0].outer, config.image.layout)
            self._codec = ObservationCodec(self.spaces.observation)
            self._open = stack.pop_all()

    def reset(self) -> Observations:
        observations = []
        for index, env in zip(self._indices, self._envs):
            with _blaming(index):
                observation, _ = env.outer.reset(**({} if self._seed is None else {"seed": self._seed + index}))
            env.adapter.take_score()
            observations.append(self._codec.copy_parts(observation))
        self._seed = None
        return self._codec.encode_each(observations)

    def step(self, actions: np.ndarray) -> Step:
        rewards, scores = np.zeros((2, self.num_envs))
        terminated, truncated, over = np.zeros((3, self.num_envs), bool)
        info = {key: np.zeros(self.num_envs) for key in self._info_keys}
        observations, finals = [], []
        for row, (env, action) in enumerate(zip(self._envs, self._each(actions))):
            resets = env.adapter.resets
            with _blaming(self._indices[row]):
                observation, rewards[row], terminated[row], truncated[row], details = env.outer.step(action)
            scores[row] = env.adapter.take_score()
            for key, column in info.items():
                column[row] = _number(details.get(key))
            if terminated[row] or truncated[row]:
                finals.append(self._codec.copy_parts(observation))
                with _blaming(self._indices[row]):
                    observation, _ = env.outer.reset()
            over[row] = env.adapter.resets != resets
            observations.append(self._codec.copy_parts(observation))
        final = self._codec.encode_each(finals) if finals else None
        observation = self._codec.encode_each(observations)
        return Step(observation, rewards, terminated, truncated & ~terminated, final, scores, over, info)

    def close(self) -> None:
        self._open.close()

    def _each(self, actions: np.ndarray) -> List[Any]:
        actions = actions.astype(self.spaces.action.dtype)
        if self.spaces.action.kind == "Discrete":
            return list(actions)
        return [actions[row, ...] for row in range(self.num_envs)]  # the dots keep shape () an array


@contextlib.contextmanager
def _blaming(index: int) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise RunError(f"Env {index} raised an exception:\n{traceback.format_exc().rstrip()}") from error


def _number(value: Any) -> float:
    array = np.asarray(value)
    return float(array.item()) if array.size == 1 and array.dtype.kind in "biuf" else np.nan
