"""The two ways in which a command fails, and the wording that their messages share."""

import difflib
import reprlib
import traceback
import unicodedata
from typing import Any, Iterable


class InputError(ValueError):
    """What the user gave is wrong. The message names the cause and the remedy. Exit code 2."""


class RunError(RuntimeError):
    """A run that had started cannot go on. Exit code 1."""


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


def one_line(error: BaseException) -> str:
    """An exception from someone else's code, with the place where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if len(frames) > 1 else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"
