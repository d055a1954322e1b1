"""The `import` command's work: someone else's file to an ordinary checkpoint."""

from pathlib import Path
from typing import Optional, Tuple

import numpy as np

from trpo_kfac.config.loading import load_config
from trpo_kfac.exchange import clarity_checkpoint, zoo
from trpo_kfac.exchange.pickles import read_pickle
from trpo_kfac.messages.errors import InputError
from trpo_kfac.rundir.checkpoint import Checkpoint, write_checkpoint
from trpo_kfac.rundir.outputs import new_outputs
from trpo_kfac.rundir.sources import existing


def read_foreign(path: Path, sizes: Optional[Tuple[int, int]] = None) -> Checkpoint:
    """The kind of file is told by its content, not by its name."""
    content = read_pickle(path)
    try:
        with np.errstate(all="ignore"):
            if isinstance(content, np.ndarray):
                return zoo.to_checkpoint(content, sizes)
            if isinstance(content, dict):
                return clarity_checkpoint.to_checkpoint(content)
        raise InputError(f"it holds a {type(content).__name__}, not an agent-zoo vector or an rl_clarity checkpoint.")
    except InputError as error:
        raise InputError(f"{path} can't be imported: {error}") from None


def import_file(file: str, out: Path, sizes: Optional[Tuple[int, int]] = None) -> Checkpoint:
    with new_outputs([out]) as staging:
        checkpoint = read_foreign(existing(file), sizes)
        from trpo_kfac.agents.policy import restore_agent  # building the network checks every shape

        restore_agent(checkpoint, load_config(checkpoint.config)).runtime.close()
        write_checkpoint(staging / out.name, checkpoint)
    return checkpoint
