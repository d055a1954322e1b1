"""Gives an env of any gym generation today's API, a time limit and the sum of its raw rewards."""

import contextlib
import inspect
from typing import Any, Dict, Optional, Tuple

from trpo_kfac.envs.python.contract import checked_step, layers
from trpo_kfac.envs.python.library import gym

_LAST_OBSERVATION_KEYS = ("final_observation", "final_obs", "terminal_observation")  # gym's, gymnasium's and SB3's


class Adapter(gym.Env):
    """Lies between the env and the user's wrappers, which therefore see five-valued steps whatever is below."""

    is_adapter = True  # its attributes, such as `steps`, must not hide the env's

    def __init__(self, env: Any, time_limit: Optional[int]) -> None:
        self.env = env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.metadata = getattr(env, "metadata", {})
        self.spec = getattr(env, "spec", None)
        self.resets = 0
        self.steps = 0  # in this episode
        self.lost_last_observation = False  # the step that met the time limit gave the next episode's first
        self.latest: Tuple[Any, Any] = (None, None)  # the info and the observation, before any wrapper
        self._time_limit = time_limit
        self._takes_seed = self._reset_takes_seed()
        self._own_resets = _ResetCounter(env)
        self._own_resets.install()
        self._score = 0.0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def take_score(self) -> float:
        """The raw reward since the last call."""
        score, self._score = self._score, 0.0
        return score

    def reset(self, *, seed: Optional[int] = None, options: Any = None) -> Tuple[Any, Dict[str, Any]]:
        self.resets += 1
        self.steps, self.lost_last_observation = 0, False
        arguments = {} if options is None else {"options": options}
        if seed is not None and self._takes_seed:
            arguments["seed"] = seed
        elif seed is not None and hasattr(self.env, "seed"):
            self.env.seed(seed)
        result = self.env.reset(**arguments)
        observation, info = result if self._has_info(result) else (result, {})
        self.latest = info, observation
        return observation, info

    def step(self, action: Any) -> Tuple[Any, float, bool, bool, Dict[str, Any]]:
        self.steps += 1
        own_resets = self._own_resets.count
        observation, reward, terminated, truncated, info = checked_step(self.env.step(action))
        self._score += reward
        if terminated or truncated:
            ending = _reported_ending(info)
            observation, info = ending or (observation, info)
            self.lost_last_observation = not (ending or terminated) and self._own_resets.count != own_resets
        self.latest = info, observation
        is_out_of_time = self._time_limit is not None and self.steps >= self._time_limit
        return observation, reward, terminated, truncated or is_out_of_time, info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self._own_resets.remove()
        if hasattr(self.env, "close"):
            self.env.close()

    def _reset_takes_seed(self) -> bool:
        """Wrappers pass on any keyword, so the innermost env decides."""
        for env in (self.env, self.unwrapped):
            parameters = inspect.signature(env.reset).parameters
            if "seed" in parameters:
                return True
            if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
                return False
        return not hasattr(self.env, "seed")

    def _has_info(self, result: Any) -> bool:
        """Tell (observation, info) from an old env's observation in a space such as Tuple(Box, Dict)."""
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return False
        parts = getattr(self.observation_space, "spaces", None)
        second = getattr(parts[1], "spaces", None) if isinstance(parts, (tuple, list)) and len(parts) == 2 else None
        return not (isinstance(second, dict) and set(second) == set(result[1]))


def _reported_ending(info: Dict[str, Any]) -> Optional[Tuple[Any, Dict[str, Any]]]:
    """The last observation and info of the episode that ended, if the env passes them on in its `info`."""
    for key in _LAST_OBSERVATION_KEYS:
        if info.get(key) is not None:
            return info[key], info["final_info"] if isinstance(info.get("final_info"), dict) else info
    return None


class _ResetCounter:
    """Stands in for the `reset` of the innermost env, to see the calls that come from within its `step`.

    Some envs start their next episode themselves. At a time limit, the learner needs the observation before that.
    """

    def __init__(self, env: Any) -> None:
        self.count = 0
        self._env = layers(env)[-1]

    @property
    def __signature__(self) -> inspect.Signature:
        """Wrappers read it to see whether `reset` takes a seed."""
        return inspect.signature(type(self._env).reset.__get__(self._env))

    def install(self) -> None:
        with contextlib.suppress(AttributeError, TypeError):  # an env written in C has no room for it
            if "reset" not in vars(self._env) and hasattr(type(self._env), "reset"):
                self._env.reset = self

    def remove(self) -> None:
        if getattr(self._env, "__dict__", {}).get("reset") is self:
            del self._env.reset

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self.count += 1
        return type(self._env).reset.__get__(self._env)(*arguments, **keywords)
