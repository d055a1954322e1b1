"""Notes for the user. They go to standard error, above the progress bar if there is one."""

import contextlib
import functools
import sys

from tqdm import tqdm


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed pipe or a full disk under the console must not end a run
        tqdm.write(text, file=sys.stderr)
        sys.stderr.flush()


say_once = functools.lru_cache(maxsize=None)(say)  # for notes on a config, which is read several times for one run
