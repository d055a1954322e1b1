"""Notes for the user. They go to standard error, above the progress bar if there is one."""

import contextlib
import functools
import sys

from tqdm import tqdm


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed pipe or a full disk under the console must not end a run
        tqdm.write(text, file=sys.stderr)
        sys.stderr.flush()


def short_score(score: float) -> str:
    return f"{score:.3g}" if 0 < abs(score) < 0.1 else f"{score:.2f}"


say_once = functools.lru_cache(maxsize=None)(say)  # for notes on a config, which is read several times for one run
