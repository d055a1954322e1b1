"""Programs written against a release keep working. Add lines to public_names.txt, and never remove one."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

from trpo_kfac.cli import parser
from trpo_kfac.config.loading import KEYS, shipped_configs

MODULES = ["trpo_kfac", *(f"trpo_kfac.{name}" for name in ("algorithms", "envs", "graph", "kfac", "nets", "rollouts"))]


def parameters(name, function):
    """A line for each: its place if it can be passed by position, and whether it may be left out."""
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = place if each.kind == each.POSITIONAL_OR_KEYWORD else "keyword"
        yield f"{name}({where}: {each.name}{'' if each.default is each.empty else ', optional'})"


def python_names():
    for module in map(import_module, MODULES):
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            yield name
            if inspect.isfunction(value):
                yield from parameters(name, value)
            elif inspect.isclass(value):
                is_record = dataclasses.is_dataclass(value)
                fields = [f.name for f in dataclasses.fields(value)] if is_record else getattr(value, "_fields", ())
                yield from (f"{name}.{field}" for field in fields)
                for key, method in inspect.getmembers(value, inspect.isfunction):
                    if key == "__init__" or not key.startswith("_"):
                        yield from parameters(f"{name}.{key}", method)


def flags():
    for command, add_arguments in parser._COMMANDS.items():
        own = parser._Parser(command)
        add_arguments(own)
        for action in own._actions:
            for flag in action.option_strings or [action.dest]:
                yield from (f"trpo-kfac {command} {flag} {choice}".strip() for choice in ["", *(action.choices or ())])


def public_names():
    return {*python_names(), *flags(), *(f"key {key}" for key in KEYS), *shipped_configs()}


def test_every_released_name_argument_flag_and_key_is_still_there():
    released = set(Path(__file__).with_name("public_names.txt").read_text().splitlines())
    assert sorted(released - public_names()) == []
