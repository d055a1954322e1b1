"""Plain data in a form that JSON holds, and back with its types."""

from typing import Any

import numpy as np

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
