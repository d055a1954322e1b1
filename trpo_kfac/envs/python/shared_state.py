"""The state that the copies of an env have in common while they run in one process, and would not have in workers.

It is all that the env's code can reach without an instance: class attributes, globals, closures and default arguments.
"""

import collections
import contextlib
import copy
import dis
import functools
import hashlib
import inspect
import logging
import random
import sys
import types
import weakref
from typing import Any, Callable, Dict, Iterable, List, Optional, Sequence, Set, Tuple

import numpy as np

from trpo_kfac.config.code.user_files import is_installed

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype)
_LIBRARIES = {"gym", "gymnasium", "trpo_kfac"}  # their classes keep an env's state in its instance
_MISSING = object()


class OpaqueError(Exception):
    """The copies share an object whose changes can't be seen, such as a lock or a socket. The message is its type."""


def global_draws() -> int:
    """It changes whenever `random` or `numpy.random` is drawn from or seeded."""
    _, keys, *rest = np.random.get_state()
    return hash((random.getstate(), keys.tobytes(), *rest))


class SharedState:
    def __init__(self, roots: Sequence[Any]) -> None:
        """`roots` are the factory and the classes of the env and its wrappers."""
        self._roots = roots
        self._packages = {_package(root) for root in roots if inspect.isclass(root)} - {"builtins"}

    def digest(self) -> bytes:
        """The same in two processes where the values are."""
        return _Walk(self._roots, self._packages).hash.digest()

    def saved(self) -> Callable[[], None]:
        """Returns a function that puts the state back as it is now."""
        steps: List[Callable[[], Any]] = []
        _Walk(self._roots, self._packages, steps)

        def restore() -> None:
            for step in steps:
                step()

        return restore


def held_by(env: Any) -> Dict[int, Any]:
    """By id, the env and the mutable objects that it holds, through attributes and collections."""
    found: Dict[int, Any] = {}
    waiting = [env]
    while waiting:
        part = waiting.pop()
        if type(part) in weakref.ProxyTypes:  # any look at a dead one raises
            continue
        is_code = inspect.isclass(part) or inspect.ismodule(part) or inspect.isroutine(part)
        if id(part) in found or is_code or isinstance(part, (*_PLAIN, logging.Logger)):
            continue
        if not isinstance(part, tuple):
            found[id(part)] = part
        if isinstance(part, (list, tuple, collections.deque)):
            waiting += part
        elif isinstance(part, np.ndarray):
            waiting.append(part.base)
        else:
            waiting += (part if isinstance(part, dict) else getattr(part, "__dict__", {})).values()
    return found


class _Walk:
    """Hashes all that the roots reach. It follows the user's code by the names in it, and a library's by none."""

    def __init__(self, roots: Sequence[Any], packages: Set[str], undo: Optional[List[Any]] = None) -> None:
        self.hash, self._packages, self._undo = hashlib.sha1(), packages, undo
        self._seen: Dict[int, Any] = {}  # it keeps them alive, so that no id comes twice
        self._waiting = list(roots)
        while self._waiting:
            part = self._waiting.pop()
            try:
                self._visit(part)
            except Exception:
                if undo is None:  # all the rest can still be put back
                    raise OpaqueError(type(part).__name__) from None

    def _visit(self, part: Any) -> None:
        if isinstance(part, _PLAIN):
            self._note(part)
        elif isinstance(part, tuple):
            self._waiting += [*part, len(part)]
        elif isinstance(part, np.ndarray) and part.dtype != object:
            self._array(part)
        elif id(part) not in self._seen:
            self._seen[id(part)] = part
            self._waiting += self._contents(part)

    def _contents(self, part: Any) -> Iterable[Any]:
        if inspect.isclass(part):
            return self._of_class(part) if self._is_users(part.__module__) else [part.__name__]
        if inspect.isfunction(part):
            return self._of_function(part) if self._is_users(part.__module__) else [part.__name__]
        if inspect.ismodule(part) or isinstance(part, (logging.Logger, np.ufunc)) or _is_of_global_generator(part):
            return []
        if isinstance(part, (staticmethod, classmethod)):
            return [part.__func__]
        if isinstance(part, property):
            return [part.fget, part.fset]
        if inspect.ismethod(part) or inspect.isbuiltin(part):
            return [part.__self__, getattr(part, "__func__", part.__name__)]
        if inspect.isdatadescriptor(part) or inspect.ismethoddescriptor(part):
            return [getattr(part, "func", None)]  # of a cached property
        if isinstance(part, (dict, list, set, collections.deque)):
            self._remember(lambda: functools.partial(_refill, part, copy.copy(part)))
        if isinstance(part, (dict, types.MappingProxyType)):
            return [*part.items(), len(part)]
        if isinstance(part, (list, collections.deque, set, frozenset)):
            return [*(sorted(part, key=repr) if isinstance(part, (set, frozenset)) else part), len(part)]
        return self._of_object(part)

    def _of_class(self, owner: type) -> List[Any]:
        names = _users_attributes(owner)
        self._remember(lambda: functools.partial(_remove_others, owner, names))
        return [*owner.__bases__, *self._attributes(owner, names)]

    def _of_function(self, function: Any) -> List[Any]:
        global_names, imported, names = _names_in(function.__code__)
        space, cells = function.__globals__, function.__closure__ or ()
        known = {name: space[name] for name in global_names if name in space}
        self._remember(lambda: functools.partial(space.update, known))
        parts = [*known.values(), *(part for cell in cells for part in self._attributes(cell, ["cell_contents"]))]
        parts += [function.__defaults__, function.__kwdefaults__, *self._attributes(function, vars(function))]
        modules = [*filter(inspect.ismodule, parts), *filter(None, map(sys.modules.get, imported))]
        for module in modules:  # it grows by those within them
            if self._is_users(module.__name__):
                values = self._attributes(module, [name for name in names if name in vars(module)])
                modules += [each for each in values if inspect.ismodule(each) and each not in modules]
                parts += values
        return parts

    def _of_object(self, part: Any) -> List[Any]:
        """What pickle would store of it, which leaves out a library's caches."""
        if hasattr(type(part), "cache_info"):
            return [part.__wrapped__]
        own: Any = getattr(part, "__dict__", None)  # always: a partial has none before it is asked for
        if type(own) is dict:
            self._remember(lambda: functools.partial(_refill, own, dict(own)))
        reduced = part.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced]
        return [type(part), *reduced[1:3], *(list(items or ()) for items in reduced[3:5])]

    def _attributes(self, owner: Any, names: Iterable[str]) -> List[Any]:
        values = []
        for name in sorted(names):
            with contextlib.suppress(ValueError):  # an empty cell
                values.append(vars(owner)[name] if hasattr(owner, "__dict__") else getattr(owner, name))
                self._remember(lambda: functools.partial(_put_back, owner, name, values[-1]))  # noqa: B023
        return values

    def _array(self, array: np.ndarray) -> None:
        self._note((array.shape, array.dtype.str))
        if isinstance(array, np.memmap):  # its file is the same for all processes, and may be huge
            return
        self.hash.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        if array.flags.writeable:
            self._remember(lambda: functools.partial(np.copyto, array, array.copy()))

    def _note(self, value: Any) -> None:
        self.hash.update((value.str if isinstance(value, np.dtype) else repr(value)).encode() + b",")

    def _remember(self, make_step: Callable[[], Any]) -> None:
        if self._undo is not None:
            self._undo.append(make_step())

    def _is_users(self, module: Optional[str]) -> bool:
        package = str(module).partition(".")[0]
        return package not in _LIBRARIES and (package in self._packages or not _is_a_library(package))


def _package(part: Any) -> str:
    return str(part.__module__).partition(".")[0]


@functools.lru_cache(maxsize=None)
def _is_a_library(package: str) -> bool:
    if package == "__main__" or package not in sys.modules:
        return False
    module = sys.modules[package]
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return place is None or is_installed(place) or "site-packages" in place


@functools.lru_cache(maxsize=None)
def _names_in(code: types.CodeType) -> Tuple[List[str], List[str], List[str]]:
    """The globals that it uses, the modules that it imports, and all of its names, those of attributes included."""
    instructions = list(dis.get_instructions(code))
    global_names = [each.argval for each in instructions if each.opname.endswith("_GLOBAL")]
    imported = [each.argval for each in instructions if each.opname == "IMPORT_NAME"]
    names = list(code.co_names)
    for inner in filter(inspect.iscode, code.co_consts):
        for own, more in zip((global_names, imported, names), _names_in(inner)):
            own += more
    return sorted(set(global_names)), sorted(set(imported)), sorted(set(names))


def _users_attributes(owner: type) -> List[str]:
    """Python adds some of its own to a class, and not the same ones in each process."""
    names = [name for name in vars(owner) if not name.startswith("_abc_")]
    return [name for name in names if not name.startswith("__") or inspect.isfunction(vars(owner)[name])]


def _remove_others(owner: type, names: List[str]) -> None:
    for name in set(_users_attributes(owner)) - set(names):
        delattr(owner, name)


def _is_of_global_generator(part: Any) -> bool:
    """As after `from random import choice`. `global_draws` watches those."""
    return any(part is method.__self__ for method in (random.random, np.random.rand))  # type: ignore[attr-defined]


def _put_back(owner: Any, name: str, value: Any) -> None:
    if inspect.getattr_static(owner, name, _MISSING) is not value:
        setattr(owner, name, value)


def _refill(collection: Any, contents: Any) -> None:
    collection.clear()
    (collection.update if isinstance(collection, (dict, set)) else collection.extend)(contents)
