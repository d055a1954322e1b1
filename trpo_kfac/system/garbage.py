"""Keeps Python's garbage collector from walking TensorFlow's objects over and over. They all stay in any case."""

import atexit
import gc

OBJECTS_PER_COLLECTION = 50_000  # Python's own default is 700 or 2,000


def collect_seldom() -> None:
    """For a process that is ours alone. It saves about a second at its start and its exit."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
