"""The Python expressions in a zoo's files, such as "dict(activation_fn=nn.ReLU)". They are parsed, and never run."""

import ast
from typing import Any

from trpo_kfac.config.algorithms import Values
from trpo_kfac.messages import InputError, brief


def as_mapping(value: Any, name: str) -> Values:
    """Arguments that are given as a mapping, or as the Python text of one. True and false give none."""
    try:
        value = _plain(ast.parse(value.strip(), mode="eval").body) if isinstance(value, str) else value  # type: ignore[attr-defined]
        return {} if isinstance(value, bool) or value is None else dict(value)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(f"{name} is {brief(value)}. Only dicts of numbers, lists and names are read.") from None


def _plain(node: Any) -> Any:
    """A name, such as nn.ReLU, becomes its last word."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict" and not node.args:
        return {each.arg: _plain(each.value) for each in node.keywords}
    if isinstance(node, ast.Dict):
        return {_plain(key): _plain(value) for key, value in zip(node.keys, node.values)}
    if isinstance(node, (ast.List, ast.Tuple)):
        return [_plain(each) for each in node.elts]
    if isinstance(node, (ast.Attribute, ast.Name)):
        return node.attr if isinstance(node, ast.Attribute) else node.id
    return ast.literal_eval(node)
