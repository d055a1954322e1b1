"""Refuses state that would make scores wrong: running statistics that no checkpoint holds, and a shared simulator."""

import inspect
import re
from typing import Any, Callable, Dict, List, Sequence, Tuple

import numpy as np

from trpo_kfac.envs.python.contract import layers
from trpo_kfac.messages import InputError

CHECKED_STEPS = 8  # the first of a run
KNOWN_STATISTICS = ("obs_rms", "return_rms", "ret_rms")  # of NormalizeObservation, NormalizeReward and VecNormalize
_MEAN = re.compile(r"(mean|avg|average|(^|_)(mu|m1?|sum|min|low))s?_?$", re.IGNORECASE)
_SPREAD_OR_COUNT = re.compile(
    r"(var|variance|std|sigma|count|sq|squares|(^|_)(n|m2|s|max|high|steps))_?$", re.IGNORECASE
)


class HiddenState:
    """Call `look` after a reset, and `check` after a step. What looks like such state is refused if it has changed."""

    def __init__(self, envs: Sequence[Any], env_id: str) -> None:
        self._suspects: List[Tuple[Any, str, bool]] = []  # with the refusal, and whether a change alone is enough
        for layer in real_layers(envs[0]):
            refuse_running_statistics(layer)
            own = getattr(layer, "__dict__", {})
            is_wrapper = layer is not layers(envs[0])[-1]
            for part in [layer, *own.values()] if is_wrapper else ():
                self._suspects += [
                    (part, statistics_message(type(layer).__name__), _is_a_filter(layer))
                ] * _has_moments(part)
        others = {id(part) for part in _parts(envs[1]).values()} if len(envs) > 1 else set()
        for name, part in _parts(envs[0]).items():
            if id(part) in others and _may_simulate(part):
                message = (
                    f"The copies of '{env_id}' share one simulator, `{name}`, so each would see the others' steps. "
                    "Make one for each env, or set env.backend=process with as many env.workers as env.num_envs."
                )
                if not hasattr(part, "__dict__"):  # written in C, so its changes can't be seen
                    raise InputError(message)
                self._suspects.append((part, message, True))
        self._seen: List[Dict[str, Any]] = []
        self._steps = 0

    def look(self) -> None:
        self._seen = [_watched(part) for part, *_ in self._suspects]

    def check(self, is_altered: Callable[[], bool]) -> None:
        """`is_altered` tells whether the wrappers change observations or rewards. If not, they only keep a log."""
        self._steps += 1
        if self._steps > CHECKED_STEPS:
            return
        for (part, message, is_enough), before in zip(self._suspects, self._seen):
            if _watched(part) != before and (is_enough or is_altered()):
                raise InputError(message)


def refuse_running_statistics(layer: Any) -> None:
    """Those of the libraries' own normalisers, unless they have been frozen."""
    own = getattr(layer, "__dict__", {})
    is_frozen = not (getattr(layer, "update_running_mean", True) and own.get("training", True))
    if any(name in own for name in KNOWN_STATISTICS) and not is_frozen:
        raise InputError(statistics_message(type(layer).__name__))


def statistics_message(subject: str) -> str:
    return (
        f"{subject} keeps running statistics that no checkpoint holds, so they would start anew in "
        "evaluation and after a resume. Remove it: inputs.normalize and rewards.scale do the same, and are saved."
    )


def real_layers(env: Any) -> List[Any]:
    return [layer for layer in layers(env) if not getattr(type(layer), "is_adapter", False)]


def _is_a_filter(layer: Any) -> bool:
    return any(callable(getattr(type(layer), name, None)) for name in ("observation", "reward"))


def _has_moments(part: Any) -> bool:
    names = list(map(str, getattr(part, "__dict__", {})))
    return any(map(_MEAN.search, names)) and any(map(_SPREAD_OR_COUNT.search, names))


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


def _watched(part: Any) -> Dict[str, Any]:
    """Of running statistics, the mean alone: a count may rise while they stay fixed."""
    return {name: each for name, each in plain_state(part).items() if _MEAN.search(name) or not _has_moments(part)}


def plain_state(part: Any, depth: int = 1) -> Dict[str, Any]:
    """An object's numbers, texts, arrays and collections, and those of its objects, in a form that can be compared."""
    state: Dict[str, Any] = {}
    for name, each in getattr(part, "__dict__", {}).items():
        if isinstance(each, np.ndarray):
            state[name] = hash(each.tobytes())
        elif isinstance(each, (int, float, str, np.generic, list, tuple, dict)):
            state[name] = repr(each)
        elif depth > 1 and name != "env" and not (inspect.isclass(each) or inspect.ismodule(each)):
            state[name] = plain_state(each, depth - 1)
    return state
