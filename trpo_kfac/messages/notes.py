"""Notes for the user. They go to standard error, above the progress bar if there is one."""

import contextlib
import sys

from tqdm import tqdm


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed pipe or a full disk under the console must not end a run
        tqdm.write(text, file=sys.stderr)
        sys.stderr.flush()
