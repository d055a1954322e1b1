"""The two ways in which a command fails, and the wording that their messages share."""

import difflib
import os
import reprlib
import traceback
import unicodedata
from typing import Any, Iterable

RESUME_ADVICE = "\nTo go on: trpo-kfac resume "  # starts the last part of a failed run's message


class InputError(ValueError):
    """What the user gave is wrong. The message names the cause and the remedy. Exit code 2."""


class RunError(RuntimeError):
    """A run that had started cannot go on. Exit code 1."""


class SignalExit(SystemExit):
    """A signal ends the program. Its class tells it from an env that calls `sys.exit`."""


def nearest(name: str, options: Iterable[str]) -> str:
    """A sentence that offers the valid name most like `name`."""
    by_lower_case = {option.lower(): option for option in options}
    matches = difflib.get_close_matches(unicodedata.normalize("NFKC", name).lower(), list(by_lower_case), n=1, cutoff=0)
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
    """Without the frames of this package, which tell the user nothing."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(package)]
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(type(error), error)]
    return "".join(["Traceback (most recent call last):\n", *lines]).rstrip()


def one_line(error: BaseException) -> str:
    """An exception from someone else's code, with the place where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if len(frames) > 1 else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"
