"""Refuses state that would make scores wrong: running statistics that no checkpoint holds, and a shared simulator."""

import inspect
from typing import Any, Dict, List, Sequence, Tuple

import numpy as np

from trpo_kfac.envs.python.contract import layers
from trpo_kfac.messages import InputError

CHECKED_STEPS = 8  # the first of a run
_GYMS_STATISTICS = ("obs_rms", "return_rms")  # of NormalizeObservation and NormalizeReward
_COUNTS = ("count", "n", "num_steps", "num_samples")


class HiddenState:
    """Call `look` after a reset, and `check` after a step. What looks like such state is refused if it has changed."""

    def __init__(self, envs: Sequence[Any], env_id: str) -> None:
        self._suspects: List[Tuple[Any, str]] = []
        for layer in _real_layers(envs[0]):
            own = getattr(layer, "__dict__", {})
            if any(name in own for name in _GYMS_STATISTICS) and getattr(layer, "update_running_mean", True):
                raise InputError(_statistics_message(layer))
            is_wrapper = layer is not layers(envs[0])[-1]
            for part in [layer, *own.values()] if is_wrapper else ():
                self._suspects += [(part, _statistics_message(layer))] * _has_moments(part)
        others = {id(part) for part in _parts(envs[1]).values()} if len(envs) > 1 else set()
        for name, part in _parts(envs[0]).items():
            if id(part) in others and _may_simulate(part):
                message = (
                    f"The copies of '{env_id}' share one simulator, `{name}`, so each would see the others' steps. "
                    "Make one for each env, or set env.backend=process with as many env.workers as env.num_envs."
                )
                if not hasattr(part, "__dict__"):  # written in C, so its changes can't be seen
                    raise InputError(message)
                self._suspects.append((part, message))
        self._seen: List[Dict[str, Any]] = []
        self._steps = 0

    def look(self) -> None:
        self._seen = [_numbers(part) for part, _ in self._suspects]

    def check(self) -> None:
        self._steps += 1
        for (part, message), before in zip(self._suspects if self._steps <= CHECKED_STEPS else (), self._seen):
            if _numbers(part) != before:
                raise InputError(message)


def _statistics_message(layer: Any) -> str:
    return (
        f"{type(layer).__name__} keeps running statistics that no checkpoint holds, so they would start anew in "
        "evaluation and after a resume. Remove it: inputs.normalize and rewards.scale do the same, and are saved."
    )


def _real_layers(env: Any) -> List[Any]:
    return [layer for layer in layers(env) if not getattr(type(layer), "is_adapter", False)]


def _has_moments(part: Any) -> bool:
    names = [str(name).lower().strip("_") for name in getattr(part, "__dict__", {})]
    has_mean = any(name.endswith("mean") for name in names)
    return has_mean and any(name in _COUNTS or name.endswith(("count", "var", "std")) for name in names)


def _parts(env: Any) -> Dict[str, Any]:
    """By name, what the env holds, what its class does, and the globals and closure of its `step`."""
    inner = layers(env)[-1]
    step = getattr(type(inner), "step", None)
    outside = inspect.getclosurevars(step) if inspect.isfunction(step) else None
    reached = {**outside.globals, **outside.nonlocals} if outside else {}
    return {**reached, **vars(type(inner)), **getattr(inner, "__dict__", {})}


def _may_simulate(part: Any) -> bool:
    is_object = not (inspect.isclass(part) or inspect.ismodule(part))
    return is_object and any(callable(getattr(type(part), name, None)) for name in ("step", "reset"))


def _numbers(part: Any) -> Dict[str, Any]:
    """Its plain attributes, in a form that can be compared."""
    own = {
        name: each for name, each in vars(part).items() if isinstance(each, (int, float, np.generic, np.ndarray, list))
    }
    own = {name: own[name] for name in own if "mean" in name.lower() or not _has_moments(part)}
    return {name: each.tobytes() if isinstance(each, np.ndarray) else repr(each) for name, each in own.items()}
