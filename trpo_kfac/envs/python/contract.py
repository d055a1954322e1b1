"""What an env in Python must keep to, checked where its results enter, and how its `info` is read."""

import contextlib
import inspect
import numbers
import os
import threading
import weakref
from typing import Any, Dict, Iterator, List, Mapping, Optional, Tuple

import numpy as np

from trpo_kfac.messages import InputError, brief

Transition = Tuple[Any, float, bool, bool, Dict[str, Any]]
_VECTOR_CLASSES = ("VectorEnv", "VecEnv", "EnvPoolMixin")
_SEVERAL_AGENTS = "Such an env must be a ParallelEnv or an AECEnv of PettingZoo."
_real_exit = os._exit
# By the id of each object in an open env, the holder that keeps it alive. One run has several sets of envs.
_holders: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def layers(env: Any) -> List[Any]:
    """The env and all that it wraps, the innermost last."""
    found = [env]
    while hasattr(getattr(found[-1], "__dict__", {}).get("env"), "step") and len(found) < 100:
        found.append(found[-1].env)
    return found


def owner_of(env: Any, name: str) -> Any:
    """The outermost layer that has this attribute of its own, or None. Not all wrappers pass names on."""
    found, missing = [layer for layer in layers(env) if not getattr(type(layer), "is_adapter", False)], object()
    own = (layer for layer in found if inspect.getattr_static(layer, name, missing) is not missing)
    return next(own, found[-1] if hasattr(found[-1], name) else None)


def require_single_env(env: Any, name: str) -> None:
    if not is_game(env) and _has_several_agents(env):
        raise InputError(f"'{name}' gave an env with several agents. {_SEVERAL_AGENTS}")
    missing = [part for part in ("observation_space", "action_space", "reset", "step") if not hasattr(env, part)]
    if missing:
        raise InputError(f"'{name}' gave a {type(env).__name__} with no {missing[0]}. It must return a gym env.")
    if is_game(env) or is_batch(env):
        kind = "a PettingZoo env" if is_game(env) else "a vector env"
        raise InputError(f"'{name}' gave {kind}, where a single gym env is needed. Name or return one of those.")


def _has_several_agents(env: Any) -> bool:
    """In the manner of RLlib's MultiAgentEnv, which has a space for each agent and may have none of its own."""
    if any(base.__name__ == "MultiAgentEnv" for base in type(env).__mro__):
        return True
    has_no_space = getattr(env, "action_space", None) is None
    return has_no_space and any(hasattr(env, name) for name in ("action_spaces", "possible_agents"))


def is_game(env: Any) -> bool:
    """Whether it has PettingZoo's interface, parallel or turn-based."""
    is_theirs = any(base.__name__ in ("AECEnv", "ParallelEnv") for base in type(env).__mro__)
    return is_theirs or (callable(getattr(env, "action_space", None)) and hasattr(env, "possible_agents"))


def is_batch(env: Any) -> bool:
    is_wrapper = len(layers(env)) > 1 and getattr(env, "unwrapped", env) is not env  # not an env built on a vector env
    inner = [env, env.unwrapped] if is_wrapper else [env]
    return any(base.__name__ in _VECTOR_CLASSES for each in inner for base in type(each).__mro__)


@contextlib.contextmanager
def used_once(env: Any, holder: Any, name: str) -> Iterator[None]:
    """Refuses an env, or a wrapper around one, that is open already."""
    ids = [id(layer) for layer in layers(env)]
    if any(each in _holders for each in ids):
        raise InputError(
            f"'{name}' gave the same env object twice, so its copies would step one simulator. "
            "Make a new env at each call, as in lambda: MyEnv()."
        )
    _holders.update(dict.fromkeys(ids, holder))
    try:
        yield
    finally:
        for each in ids:
            _holders.pop(each, None)


def checked_step(result: Any) -> Transition:
    """Five plain values, from either step API. The third of Safety-Gymnasium's six joins the info as "cost"."""
    if isinstance(result, (tuple, list)) and len(result) == 6:
        observation, reward, terminated, truncated, info = checked_step((*result[:2], *result[3:]))
        return observation, reward, terminated, truncated, {**info, "cost": one_number(result[2], "the cost")}
    if not isinstance(result, (tuple, list)) or len(result) not in (4, 5):
        gave = f"{len(result)} values" if isinstance(result, (tuple, list)) else brief(result)
        raise InputError(f"step gave {gave}, and must give (observation, reward, terminated, truncated, info).")
    if not isinstance(result[1], float) and isinstance(result[1], Mapping) and isinstance(result[2], Mapping):
        raise InputError(f"step gave its rewards and ends as dicts, as for several agents. {_SEVERAL_AGENTS}")
    info = {} if result[-1] is None else result[-1]
    if not isinstance(info, dict):
        if not (isinstance(info, Mapping) or (isinstance(info, (list, tuple, str)) and not info)):
            raise InputError(f"the info is {brief(info)}, and must be a dict.")
        info = dict(info) if isinstance(info, Mapping) else {}
    reward = result[1] if isinstance(result[1], float) else one_number(result[1], "the reward")
    if len(result) == 5:
        return result[0], reward, one_flag(result[2], "terminated"), one_flag(result[3], "truncated"), info
    done, truncated = one_flag(result[2], "done"), bool(info.get("TimeLimit.truncated"))
    return result[0], reward, done and not truncated, done and truncated, info


class ExitsRaise:
    """Inside it, `os._exit` raises SystemExit, or an env could end the run with exit code 0 and nothing saved."""

    def __enter__(self) -> None:
        self._caller = os.getpid(), threading.get_ident()
        os._exit = self._exit  # type: ignore[assignment]

    def __exit__(self, *exception: Any) -> None:
        os._exit = _real_exit

    def _exit(self, code: int) -> None:
        if (os.getpid(), threading.get_ident()) == self._caller:  # a forked child must really end
            raise SystemExit(code)
        _real_exit(code)


def one_number(value: Any, name: str) -> float:
    if isinstance(value, numbers.Number) and not isinstance(value, (complex, np.complexfloating)):
        return float(value)  # type: ignore[arg-type]
    try:
        array = np.asarray(value)
    except Exception as error:
        raise InputError(f"{name}, {brief(value)}, can't be made a number ({error}).") from None
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} {f'has shape {array.shape}' if array.size != 1 else f'is {brief(value)}'}, and must be one number."
        )
    return float(array.item())


def one_flag(value: Any, name: str) -> bool:
    if value is True or value is False or value is None:
        return bool(value)
    return bool(value if isinstance(value, np.bool_) else one_number(value, name))


def summed_key(key: str) -> Optional[str]:
    """For "sum(cost)", "cost". None for a key that is read at the episode's last step."""
    return key[len("sum(") : -1] if key.startswith("sum(") and key.endswith(")") else None


def info_number(info: Mapping[Any, Any], key: str) -> float:
    """This step's number, or NaN if it has none. A term of a sum, such as a cost, can't be anything else."""
    holder, name = info_place(info, key)
    given = holder.get(name)
    if summed_key(key) and given is not None:
        try:
            return one_number(given, f"info[{summed_key(key)!r}]")
        except InputError as error:
            raise InputError(f"{error} Add its parts up in the env, or give each a key of its own.") from None
    array = np.asarray(given)
    return float(array.item()) if array.size == 1 and array.dtype.kind in "biuf" else np.nan


def info_place(info: Any, key: str) -> Tuple[Mapping[Any, Any], str]:
    """The dict that would hold the key's value, and its name there. A key that is held as it is written comes first."""
    if not isinstance(info, Mapping):
        return {}, key
    name = key if key in info else summed_key(key) or key
    outer = [] if name in info else [each for each in info if name.startswith(f"{each}.")]
    return info_place(info[outer[0]], name[len(f"{outer[0]}.") :]) if outer else (info, name)
