"""The `trpo-kfac` command. Results go to standard output; progress and messages go to standard error."""

import signal
import sys
from typing import Optional, Sequence

from trpo_kfac.cli.parser import parse
from trpo_kfac.messages.errors import InputError, RunError


def main(argv: Optional[Sequence[str]] = None) -> int:
    """Exit codes: 0 done, 1 the run failed, 2 the input was wrong, 128 + signal."""
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        arguments.run(arguments)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
