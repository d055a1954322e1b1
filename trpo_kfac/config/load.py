"""From a file or a shipped name, and dotted overrides, to a checked Config; and back to plain values."""

import copy
import functools
import os
import re
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Sequence, Tuple, Union

from trpo_kfac.config import fields, yaml_text
from trpo_kfac.config.algorithms import applies_to, owners_of, owners_text
from trpo_kfac.config.code.stored_paths import located
from trpo_kfac.config.consistency import check_consistency
from trpo_kfac.config.defaults import defaults_for, without_stale_defaults
from trpo_kfac.config.migrate import CONFIG_VERSION, is_stored, upgraded
from trpo_kfac.config.other_names import OUR_KEYS
from trpo_kfac.config.schema import Config
from trpo_kfac.messages import InputError, brief, nearest, say_once

ConfigSource = Union[None, str, "os.PathLike[str]", Mapping[str, Any]]
Overrides = Union[None, Iterable[str], Mapping[str, Any]]

KEYS = fields.keys_of(Config)
_VERSION = fields.Key(int, False, CONFIG_VERSION, fields.Rule("The header of a config file.", least=1))
_SECTIONS = {name[:index] for name in KEYS for index, letter in enumerate(name) if letter == "."}
_ENV_ID = re.compile(r".+(-v\d+|:[\w.]+)")
_MAPPINGS = [name for name, key in KEYS.items() if key.type == Dict[str, Any]]


def load_config(source: ConfigSource = None, overrides: Overrides = None, kinds: Sequence[str] = ()) -> Config:
    """Defaults, then `source`, then `overrides`. `kinds` of env, such as "atari", bring defaults of their own."""
    given = given_values(source, overrides)
    _refuse_foreign_keys(given, given.get("algo", Config.algo))
    config = fields.build(Config, {**defaults_for(given, kinds), **given})
    check_consistency(config)
    return config


def given_values(source: ConfigSource, overrides: Overrides) -> Dict[str, Any]:
    """What `source` and `overrides` set, checked and by dotted name. It can stand in for both as a source."""
    changes, given = list(_override_entries(overrides)), _file_values(source)
    source_algo = given.get("algo", Config.algo)
    changed = _checked(changes, {})
    if "algo" in given or {**given, **changed}.get("init_from") is None:
        _refuse_foreign_keys(given, source_algo)
    elif "algo" not in changed:  # it may be inherited, so `load_config` judges the keys later
        return _checked(changes, given)
    algo = changed.get("algo", source_algo)
    given = without_stale_defaults(given, changed) if is_stored(given) else given
    given = _checked(changes, {name: value for name, value in given.items() if applies_to(name, algo)})
    _refuse_foreign_keys(given, algo)
    return given


def flat_values(config: Config) -> Dict[str, Any]:
    """Every key that applies to the config's algorithm, by dotted name."""
    names = [name for name in KEYS if applies_to(name, config.algo)]
    return {name: copy.deepcopy(functools.reduce(getattr, name.split("."), config)) for name in names}


def nested_values(config: Config) -> Dict[str, Any]:
    """The same values in the shape of a config file, under its header."""
    tree: Dict[str, Any] = {"version": CONFIG_VERSION}
    for name, value in flat_values(config).items():
        _put(tree, name, value)
    return tree


def reusable(overrides: Overrides) -> Overrides:
    """A generator could be read only once."""
    return overrides if overrides is None or isinstance(overrides, (str, Mapping)) else list(overrides)


def override_values(overrides: Overrides) -> Dict[str, Any]:
    """Checked, and by dotted name."""
    return _checked(_override_entries(overrides), {})


def override_names(overrides: Overrides) -> List[str]:
    return [name for name, _ in _override_entries(overrides)]


def users_keys(source: ConfigSource, overrides: Overrides, defaults: Config) -> List[str]:
    """The keys that the user has set: all overrides, and what a file of their own sets to other than `defaults`."""
    is_own = not _is_shipped(source)
    typed, usual = override_names(overrides), flat_values(defaults)
    given = given_values(source, overrides).items()
    return [name for name, value in given if name in typed or (is_own and value != usual.get(name))]


def shipped_configs() -> Dict[str, Path]:
    """By name. They are in `configs/` at the top of a checkout, which a wheel installs as `shipped/` here."""
    here = Path(__file__).resolve().parent
    paths = sorted(here.glob("shipped/*/*.yaml")) or sorted(here.parents[1].glob("configs/*/*.yaml"))
    return {f"{path.parent.name}/{path.stem}": path for path in paths}


def _is_shipped(source: ConfigSource) -> bool:
    """Whether `source` is a shipped config's name or its path."""
    if not isinstance(source, (str, os.PathLike)) or names_an_env(source):
        return False
    return any(map(_find(os.fspath(source)).samefile, shipped_configs().values()))


def names_an_env(source: ConfigSource) -> bool:
    """Whether CONFIG is short for env.id, as `CartPole-v1` and `file.py:Factory` are. A file comes first."""
    return isinstance(source, str) and bool(_ENV_ID.fullmatch(source)) and not os.path.isfile(source)


def _find(name: str) -> Path:
    path, shipped = Path(name), shipped_configs()
    if os.path.exists(path) and not path.is_dir():
        return path
    if name in shipped:
        return shipped[name]
    if os.path.isdir(path):
        raise InputError(f"'{name}' is a folder, not a config. Name a YAML file, or use `resume` to continue a run.")
    neighbours = [str(file) for file in path.parent.glob("*.y*ml")] if os.path.isdir(path.parent) else []
    raise InputError(
        f"There is no config file or shipped config named '{name}'. "
        + (nearest(name, [*shipped, *neighbours]) or "An env's id has its version, as CartPole-v1 does.")
    )


def read_document(source: ConfigSource) -> Tuple[Mapping[str, Any], str]:
    """What `source` holds, and its name for messages."""
    origin = "The config"
    if names_an_env(source):
        return {"env.id": source}, origin
    if isinstance(source, (str, os.PathLike)):
        origin = os.fspath(source)
        try:
            with _find(origin).open("rb") as file:
                text = file.read(yaml_text.MAX_BYTES + 1)
            source = (yaml_text.parse_json if origin.lower().endswith(".json") else yaml_text.parse)(text, origin)
        except OSError as error:
            raise InputError(f"{origin} can't be read: {error.strerror}.") from None
        if source is None:
            raise InputError(f"{origin} holds no settings. Leave it out to train with the defaults.")
    if source is not None and not isinstance(source, Mapping):
        raise InputError(f"{origin} must hold `key: value` lines, not {brief(source)}.")
    return source or {}, origin


def _file_values(source: ConfigSource) -> Dict[str, Any]:
    document, origin = read_document(source)
    is_file = isinstance(source, (str, os.PathLike)) and not names_an_env(source)
    document = located(document, Path(source).parent if is_file else None)  # type: ignore[arg-type]
    version = fields.check("version", _VERSION, document.get("version", CONFIG_VERSION))
    if version > CONFIG_VERSION:
        raise InputError(f"{origin} has version {version}, and this release reads {CONFIG_VERSION}. Upgrade trpo_kfac.")
    values: Dict[str, Any] = {}
    for name, value in flatten({part: value for part, value in document.items() if part != "version"}):
        if name in values:
            raise InputError(f"{origin} sets {name} twice, once with dots and once in a section. Keep one.")
        values[name] = value
    if version < CONFIG_VERSION and not (is_stored(values) or isinstance(source, Mapping)):
        say_once(
            f"{origin} has version {version}, and gets today's defaults for what it leaves out. CHANGELOG.md says "
            f"which have changed. Write version: {CONFIG_VERSION} to hide this note."
        )
    return _checked(upgraded(values, version).items(), {})


def _override_entries(overrides: Overrides) -> Iterator[Tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        yield from flatten(overrides)
        return
    for item in [overrides] if isinstance(overrides, str) else overrides or ():
        name, equals, text = str(item).partition("=")
        if not equals:
            raise InputError(f"{brief(item)} is not of the form key=value, as in steps=2e6.")
        key = KEYS.get(name)
        stays_text = key is not None and key.type is str and not (key.optional and text == "null")
        yield from flatten({name: text if stays_text else yaml_text.parse(text, f"The value of {name}")})


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[Tuple[str, Any]]:
    for part, value in tree.items():
        name = f"{prefix}{part}"
        if name not in _SECTIONS:
            yield name, value
        elif isinstance(value, Mapping):
            yield from flatten(value, f"{name}.")
        elif value is not None:
            first = next(key for key in KEYS if key.startswith(f"{name}."))
            raise InputError(f"{name} is a section and can't be {brief(value)}. Did you mean '{first}'?")


def _checked(entries: Iterable[Tuple[str, Any]], values: Dict[str, Any]) -> Dict[str, Any]:
    """`values` with the entries checked and put in. `env.kwargs.a` sets one argument; `env.kwargs` sets all."""
    for name, value in entries:
        mapping = next((key for key in _MAPPINGS if name.startswith(f"{key}.")), None)
        if mapping:
            if name.count(".") > yaml_text.MAX_DEPTH:
                raise InputError(f"{brief(name)} is nested more than {yaml_text.MAX_DEPTH} levels deep.")
            merged = copy.deepcopy(values.get(mapping, {}))
            _put(merged, name[len(mapping) + 1 :], value)
            name, value = mapping, merged
        if name not in KEYS:
            raise InputError(f"Unknown config key {brief(name)}. {_suggestion(name)}")
        values[name] = fields.check(name, KEYS[name], value)
    return values


def _suggestion(name: str) -> str:
    if name == "version":
        return "That is a file's header. To turn off the rules that adapt to a task, set exploration.adaptive=false."
    theirs = next((part for part in name.lower().split(".") if part in OUR_KEYS), None)
    if theirs and ("." not in name or not any(key.endswith(f".{theirs}") for key in KEYS)):
        return f"What stable-baselines calls {theirs} is {OUR_KEYS[theirs]} here."
    same_ending = [key for key in KEYS if key.rpartition(".")[2] == name.rpartition(".")[2]]
    return nearest(name, same_ending or [*KEYS, *_SECTIONS])


def _put(tree: Dict[str, Any], name: str, value: Any) -> None:
    *parents, last = name.split(".")
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
    tree[last] = value


def _refuse_foreign_keys(given: Mapping[str, Any], algo: str) -> None:
    for name in given:
        if not applies_to(name, algo):
            own = [key for key in KEYS if algo in owners_of(key)]
            raise InputError(
                f"{name} applies only to {owners_text(name)}, and this run has algo={algo}. "
                f"Remove the key or change algo. {nearest(algo + name[name.index('.') :], own)}".rstrip()
            )
