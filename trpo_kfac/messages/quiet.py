"""Keeps third-party start-up notices away from the user."""

import contextlib
import importlib
import io
import os
import sys
import warnings
from typing import Any, Iterator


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


def import_if_installed(name: str) -> Any:
    """The module, imported without its notices; None if it can't be imported."""
    try:
        with silenced():
            return importlib.import_module(name)
    except ImportError:
        return None
