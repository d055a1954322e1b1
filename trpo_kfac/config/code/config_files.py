"""A file that is given as CONFIG. One that was written by hand is a part of the command, and a run's own is not."""

import os
from pathlib import Path
from typing import Container

from trpo_kfac.config.algorithms import Values
from trpo_kfac.config.code.stored_paths import CODE_KEYS, ORIGIN
from trpo_kfac.config.code.trust import vetted
from trpo_kfac.config.load import PROVENANCE, ConfigSource, flatten, read_document
from trpo_kfac.config.migrate import lists_every_key
from trpo_kfac.messages import InputError


def vetted_if_stored(source: ConfigSource, given: Values, named: Container[str], trust: bool = False) -> Values:
    """`given` holds the values of `source` under the overrides, and `named` are the keys that the command sets."""
    if not _was_written_by_a_run(source):
        return given
    try:
        safe = vetted(given, CODE_KEYS, named, trust)
    except InputError as error:
        raise InputError(f"{error} Before a sweep or a search, run `config` on the file with --trust.") from None
    return given if "python_path" in named else safe


def _was_written_by_a_run(source: ConfigSource) -> bool:
    """Also if it has been copied out of the run's folder, or shortened there."""
    if not (isinstance(source, (str, os.PathLike)) and os.path.isfile(source)):
        return False
    document, _ = read_document(source)
    path = Path(source).resolve()
    is_in_a_run = path.with_name("run.json").exists() or any(path.parent.glob("checkpoints/iteration_*.npz"))
    has_header = PROVENANCE in document or ORIGIN in document
    return has_header or lists_every_key(dict(flatten(document))) or (path.name == "config.yaml" and is_in_a_run)
