"""Columns that a user's own code adds to progress.csv."""

import numbers
from typing import Any, Dict, Mapping

from trpo_kfac.messages.errors import InputError, brief

Metrics = Dict[str, float]
_ADDED_LATER = ("iteration", "timesteps", "episodes", "return_mean", "length_mean", "steps_per_second", "elapsed")


def with_own_columns(row: Metrics, own: Mapping[Any, Any], source: str) -> Metrics:
    """`source` says in messages whose columns these are."""
    for name, value in own.items():
        if not (isinstance(name, str) and name.isprintable() and name[:1].isalpha() and name == name.strip()):
            raise InputError(f"{source} logs a column named {brief(name)}. Use one line that starts with a letter.")
        if name in row or name in _ADDED_LATER or name.startswith(("eval_return", "eval_length")):
            raise InputError(f"{source} logs a column named '{name}', and the run has its own. Choose another name.")
        if not isinstance(value.item() if getattr(value, "size", 0) == 1 else value, numbers.Real):
            raise InputError(f"{source} logs {brief(value)} as '{name}'. A column takes one number.")
    return {**row, **{name: float(value.item() if hasattr(value, "item") else value) for name, value in own.items()}}
