"""Keeps standard output for a command's results. Whatever else is printed, as by an env, goes to standard error."""

import contextlib
import os
import sys
from typing import Iterator, TextIO


@contextlib.contextmanager
def results_stream(owns_process: bool) -> Iterator[TextIO]:
    """With `owns_process`, C libraries and child processes are redirected too, and for good: some print at exit."""
    results = sys.stdout
    if owns_process:
        results.flush()
        results = open(os.dup(1), "w", encoding=results.encoding, errors=results.errors)  # noqa: SIM115
        os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield results
    finally:
        if owns_process:
            with contextlib.suppress(OSError):  # a line that couldn't be written has raised its error already
                results.close()
