"""What the user is told: the ways in which a command fails, notes, and none of other libraries' noise."""

import contextlib
import difflib
import functools
import importlib
import io
import os
import reprlib
import sys
import traceback
import unicodedata
import warnings
from typing import Any, Iterable, Iterator

from tqdm import tqdm

_PACKAGE = os.path.dirname(__file__) + os.sep
RESUME_ADVICE = "\nThe last good checkpoint is of iteration "  # starts the last part of a failed run's message


class InputError(ValueError):
    """What the user gave is wrong. The message names the cause and the remedy. Exit code 2."""


class RunError(RuntimeError):
    """A run that had started cannot go on. Exit code 1."""


class LimitNotMet(Exception):
    """A command has done its work, but a policy is not shown to be within `constraint.limit`. Exit code 3."""


class SignalExit(SystemExit):
    """A signal ends the program. Unlike a plain SystemExit, it can't come from an env that calls `sys.exit`."""


def nearest(name: str, options: Iterable[str], least_likeness: float = 0) -> str:
    """A sentence that offers the valid name most like `name`. Likeness runs from 0 to 1."""
    by_lower_case = {option.lower(): option for option in options}
    matches = difflib.get_close_matches(unicodedata.normalize("NFKC", name).lower(), by_lower_case, 1, least_likeness)
    return f"Did you mean '{by_lower_case[matches[0]]}'?" if matches else ""


def brief(value: Any) -> str:
    """A repr that stays short however large the value is."""
    shortener = reprlib.Repr()
    shortener.maxstring = 80
    return shortener.repr(value)


def gist(message: str) -> str:
    """A message's first line and its last, which after a traceback names the exception."""
    lines = message.strip().splitlines()
    return " ".join(dict.fromkeys([*lines[:1], *lines[-1:]]))


def users_traceback(error: BaseException) -> str:
    """The error's traceback without the frames of this package, which tell the user nothing."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_PACKAGE)]
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(type(error), error)]
    return "".join(["Traceback (most recent call last):\n", *lines]).rstrip()


def one_line(error: BaseException) -> str:
    """An exception from someone else's code, with the last place in the user's own files that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if not frame.filename.startswith((_PACKAGE, sys.prefix, sys.base_prefix, "<"))]
    last = (users or frames)[-1] if len(frames) > 1 else None
    place = f" ({last.filename}, line {last.lineno})" if last else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"


@contextlib.contextmanager
def users_code(name: str, usage: str) -> Iterator[None]:
    """Turns a failure of the user's function into one line, which ends with how that function is called."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{name} failed with {one_line(error)}. {usage}") from error


def say(text: str) -> None:
    """Prints to standard error, above any progress bar."""
    with contextlib.suppress(OSError):  # a closed pipe or a full disk under the console must not end a run
        tqdm.write(text, file=sys.stderr)
        sys.stderr.flush()


def short_score(score: float) -> str:
    return f"{score:.3g}" if 0 < abs(score) < 0.1 else f"{score:.2f}"


say_once = functools.lru_cache(maxsize=None)(say)  # for notes on a config, which is read several times for one run


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drop warnings and all that Python or C++ writes to standard error. Exceptions pass."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as null, warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            os.dup2(null.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def how_to_install(extra: str) -> str:
    return f"Run pip install '.[{extra}]' in the checkout, or the same with your wheel's file in place of the dot."


def import_if_installed(name: str) -> Any:
    """The module, imported without its notices; None if it can't be imported."""
    try:
        with silenced():
            return importlib.import_module(name)
    except ImportError:
        return None
