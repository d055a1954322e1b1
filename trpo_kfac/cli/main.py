"""The `trpo-kfac` command. Results go to standard output; progress and messages go to standard error."""

import contextlib
import os
import signal
import sys
from typing import Iterator, Optional, Sequence, TextIO

from trpo_kfac.cli.parser import parse
from trpo_kfac.messages import InputError, LimitNotMet, RunError, say
from trpo_kfac.system.garbage import collect_seldom


def main(argv: Optional[Sequence[str]] = None) -> int:
    """Exit codes: 0 done, 1 the run failed, 2 the input was wrong, 3 a limit on the cost is not met, 128 + signal."""
    if argv is None:
        collect_seldom()
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        with results_stream(owns_process=argv is None) as results, contextlib.closing(
            arguments.run(arguments)
        ) as lines:
            were_read = [_print(line, results) for line in lines]  # the work goes on even if the reader has gone
    except (InputError, RunError) as error:
        say(f"error: {error}")
        return 2 if isinstance(error, InputError) else 1
    except LimitNotMet as unmet:
        say(str(unmet))
        return 3
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0 if all(were_read) else 128 + signal.SIGPIPE


def _print(line: object, results: TextIO) -> bool:
    """False if the reader has gone, as `head` does."""
    try:
        print(line, file=results, flush=True)
    except BrokenPipeError:
        return False
    except OSError as error:
        raise RunError(f"The result can't be written to standard output: {error.strerror}.") from None
    return True


@contextlib.contextmanager
def results_stream(owns_process: bool) -> Iterator[TextIO]:
    """Yields standard output, and sends all other prints to standard error meanwhile.

    With `owns_process`, C libraries and child processes are redirected too, and for good, because some print at exit.
    """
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
