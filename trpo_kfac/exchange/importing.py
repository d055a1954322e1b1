"""The `import` command's work: someone else's file to an ordinary checkpoint."""

from pathlib import Path
from typing import NamedTuple, Optional, Tuple

import numpy as np

from trpo_kfac.config.loading import load_config
from trpo_kfac.exchange import clarity_checkpoint, softlearning_policy, zoo
from trpo_kfac.exchange.pickles import read_pickle
from trpo_kfac.messages.errors import InputError
from trpo_kfac.rundir.checkpoint import Checkpoint, write_checkpoint
from trpo_kfac.rundir.outputs import new_outputs
from trpo_kfac.rundir.sources import existing


class Hints(NamedTuple):
    """What a file may leave unsaid."""

    sizes: Optional[Tuple[int, int]] = None  # of an agent-zoo vector
    env: Optional[str] = None  # of a softlearning policy, as is the next
    std_form: Optional[str] = None


def read_foreign(path: Path, hints: Hints = Hints()) -> Checkpoint:  # noqa: B008 - a tuple can't change
    """The kind of file is told by its content, not by its name."""
    content = read_pickle(path)
    try:
        with np.errstate(all="ignore"):
            if isinstance(content, list) or (isinstance(content, dict) and softlearning_policy.MARKER in content):
                return softlearning_policy.to_checkpoint(content, hints.env, hints.std_form or "exp")
            if hints.env or hints.std_form:
                raise InputError("--env and --std-form are for softlearning's policies, and this is none.")
            if isinstance(content, np.ndarray):
                return zoo.to_checkpoint(content, hints.sizes)
            if isinstance(content, dict):
                return clarity_checkpoint.to_checkpoint(content)
        raise InputError(f"it holds a {type(content).__name__}, not an agent-zoo vector or a checkpoint that is known.")
    except InputError as error:
        raise InputError(f"{path} can't be imported: {error}") from None


def import_file(file: str, out: Path, hints: Hints) -> Checkpoint:
    with new_outputs([out]) as staging:
        checkpoint = read_foreign(existing(file), hints)
        from trpo_kfac.agents.policy import restore_agent  # building the network checks every shape

        restore_agent(checkpoint, load_config(checkpoint.config)).runtime.close()
        write_checkpoint(staging / out.name, checkpoint)
    return checkpoint
