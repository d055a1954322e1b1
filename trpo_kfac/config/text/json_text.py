"""A config file in JSON, under the same limits as one in YAML."""

import collections
import json
from typing import Any, Dict, List, Tuple

from trpo_kfac.config.text import yaml_text
from trpo_kfac.messages.errors import InputError


def parse(text: bytes, origin: str) -> Any:
    yaml_text.require_small(text, origin)
    try:
        value = json.loads(text, object_pairs_hook=_with_distinct_keys)
        is_shallow = _depth(value) <= yaml_text.MAX_DEPTH
    except ValueError as error:
        raise InputError(f"{origin} is not valid JSON: {error}. If it is YAML, name it .yaml.") from None
    except RecursionError:
        is_shallow = False
    if not is_shallow:
        raise InputError(f"{origin} is nested more than {yaml_text.MAX_DEPTH} levels deep. Is it the right file?")
    return value


def _with_distinct_keys(pairs: List[Tuple[str, Any]]) -> Dict[str, Any]:
    for key, count in collections.Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key '{key}' appears twice")
    return dict(pairs)


def _depth(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, children), default=0)
