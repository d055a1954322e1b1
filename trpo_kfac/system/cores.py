"""How simulator threads share the machine's cores."""

import contextlib
import os
from typing import Dict, Iterator


def usable_cores() -> int:
    """The cores that this process's affinity and its container's CPU quota allow."""
    import joblib  # it takes about 50 ms to load, and many commands count no cores

    return joblib.cpu_count()


def thread_count(threads: int) -> int:
    """What a setting of `threads` stands for: 0 is one for each usable core."""
    return threads or usable_cores()


def thread_variables(threads: int) -> Dict[str, str]:
    """Environment variables that limit a new process's threads, in all libraries that it will load."""
    libraries = ("OMP", "OPENBLAS", "MKL", "NUMEXPR")
    return dict.fromkeys([*(f"{name}_NUM_THREADS" for name in libraries), "VECLIB_MAXIMUM_THREADS"], str(threads))


def owns_machine(threads: int) -> bool:
    """Whether pinning one thread to each core is safe: all cores are ours to use, and we use them all."""
    return threads == usable_cores() == os.cpu_count()


@contextlib.contextmanager
def polite_threads() -> Iterator[None]:
    """Threads that start inside the block don't preempt the thread that wakes them.

    Otherwise the first worker to be woken takes the caller's core before the other workers have been woken.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(AttributeError, OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield
