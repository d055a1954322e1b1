"""How an entry of `env.info_keys` is read from a step's info."""

from typing import Any, Mapping, Optional

import numpy as np


def summed_key(key: str) -> Optional[str]:
    """For "sum(cost)", "cost". None for a key that is read at the episode's last step."""
    return key[len("sum(") : -1] if key.startswith("sum(") and key.endswith(")") else None


def info_number(info: Mapping[Any, Any], key: str) -> float:
    """This step's number, or NaN if it has none. A key that the info holds as it is written comes first."""
    array = np.asarray(_nested(info, key if key in info else summed_key(key) or key))
    return float(array.item()) if array.size == 1 and array.dtype.kind in "biuf" else np.nan


def _nested(info: Any, key: str) -> Any:
    if not isinstance(info, Mapping):
        return None
    if key in info:
        return info[key]
    outer = [name for name in info if key.startswith(f"{name}.")]
    return _nested(info[outer[0]], key[len(f"{outer[0]}.") :]) if outer else None
