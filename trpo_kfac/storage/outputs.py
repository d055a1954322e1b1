"""Files that a command writes where the user asks: all or none, and never over something."""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Iterator, Sequence

from trpo_kfac.messages.errors import InputError


@contextlib.contextmanager
def new_outputs(paths: Sequence[Path], over_empty_folders: bool = False) -> Iterator[Path]:
    """A folder in which to write files of the same names. They move to `paths`, all in one folder, on success."""
    for path in paths:
        if os.path.lexists(path) and not (over_empty_folders and os.path.isdir(path) and not os.listdir(path)):
            raise InputError(f"{path} exists already, and won't be overwritten. Choose another path, or remove it.")
    try:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=paths[0].parent) as staging:
            yield Path(staging)
            for path in paths:
                os.rename(Path(staging, path.name), path)
    except OSError as error:
        raise InputError(f"Can't write {paths[0]}: {error.strerror}. Choose another path, or make room.") from error
