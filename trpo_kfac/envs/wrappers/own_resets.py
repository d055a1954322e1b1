"""Envs that start their next episode themselves. At a time limit, the learner needs the observation before that."""

import contextlib
import inspect
from typing import Any, Dict, Optional, Tuple

from trpo_kfac.envs.python.contract import layers

_LAST_OBSERVATION_KEYS = ("final_observation", "final_obs", "terminal_observation")  # gym's, gymnasium's and SB3's


def reported_ending(info: Dict[str, Any]) -> Optional[Tuple[Any, Dict[str, Any]]]:
    """The last observation and info of the episode that ended, if the env passes them on in its `info`."""
    for key in _LAST_OBSERVATION_KEYS:
        if info.get(key) is not None:
            return info[key], info["final_info"] if isinstance(info.get("final_info"), dict) else info
    return None


class ResetCounter:
    """Stands in for the `reset` of the innermost env, to see the calls that come from within its `step`."""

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
