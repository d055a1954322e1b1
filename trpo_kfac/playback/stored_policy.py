"""`load`: a stored agent as a `Policy`."""

from typing import Union

from trpo_kfac.agents.policy import Policy
from trpo_kfac.algorithms.registry import restore_agent
from trpo_kfac.config.load import load_config
from trpo_kfac.storage.sources import PathLike, open_source


def load(source: PathLike, checkpoint: Union[str, int] = "last", *, seed: int = 0) -> Policy:
    """The policy in a checkpoint file, or in a run's folder: its "last" or "best" checkpoint, or an iteration's.

    The env need not be installed. `seed` is for sampled actions.
    """
    stored = open_source(source, checkpoint)
    return Policy(restore_agent(stored, load_config(stored.config)), seed, owns_agent=True)
