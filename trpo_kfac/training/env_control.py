"""A callback's hold on the training envs, and how checkpoints store the values that it sets."""

from typing import Any, Dict, List, Set

import numpy as np

from trpo_kfac.envs.python.orders import Order
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages import InputError, brief, say


class EnvControl:
    """`Iteration.env`. It reaches every copy of the training env, and not those for evaluation or recording."""

    def __init__(self, envs: VectorEnv) -> None:
        self._envs = envs
        self._settings: Dict[str, Any] = {}  # in their stored form
        self._unstorable: Set[str] = set()

    def call(self, name: str, *arguments: Any, **keywords: Any) -> List[Any]:
        """Call a method of each copy, or read an attribute. Returns their answers, in the order of the envs."""
        return self._carry_out(Order("call", name, arguments, keywords))

    def set(self, name: str, value: Any) -> None:
        """Set an attribute that each copy has. Checkpoints keep the value, and `resume` sets it again."""
        self._carry_out(Order("set", name, (value,), {}))
        self._settings.pop(name, None)
        try:
            self._settings[name] = to_stored(value)
        except TypeError:
            if name not in self._unstorable:
                self._unstorable.add(name)
                say(
                    f"warning: a checkpoint can't hold {brief(value)}, so `resume` won't set '{name}' again. "
                    "Use numbers, text, arrays, lists, tuples and dicts."
                )

    def _carry_out(self, order: Order) -> List[Any]:
        if not isinstance(order.name, str):
            raise InputError(f"env.{order.verb} takes a name first, and got {brief(order.name)}.")
        return self._envs.carry_out(order)

    def state(self) -> List[Any]:
        """What has been `set`, in that order, for a checkpoint."""
        return [list(entry) for entry in self._settings.items()]

    def load_state(self, settings: List[Any]) -> None:
        for name, stored in settings:
            try:
                self.set(name, from_stored(stored))
            except InputError as error:
                say(f"warning: a callback had set '{name}', which can't be set again. {error}")


_COLLECTIONS = {"list": list, "tuple": tuple}


def to_stored(value: Any) -> Any:
    """Raises TypeError for anything but None, numbers, text, arrays of those, lists, tuples and dicts."""
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufU":
        return {"array": value.tolist(), "dtype": value.dtype.str, "is_scalar": isinstance(value, np.generic)}
    if type(value) in _COLLECTIONS.values():
        return {type(value).__name__: [to_stored(item) for item in value]}
    if type(value) is dict:
        return {"dict": [to_stored(entry) for entry in value.items()]}
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(type(value).__name__)


def from_stored(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    if "array" in stored:
        array = np.array(stored["array"], stored["dtype"])
        return array[()] if stored["is_scalar"] else array
    ((kind, items),) = stored.items()
    return {**_COLLECTIONS, "dict": dict}[kind](map(from_stored, items))
