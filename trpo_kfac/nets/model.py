"""A finished network, as the algorithms see it."""

from typing import Dict, NamedTuple, Optional

import numpy as np

from trpo_kfac.graph.backend import Tensor
from trpo_kfac.graph.parameters import Parameters, flat_gradient
from trpo_kfac.graph.runtime import Runtime
from trpo_kfac.nets.distributions import Distribution
from trpo_kfac.nets.heads import Head
from trpo_kfac.nets.memories import Memory

Rows = Dict[str, np.ndarray]  # arrays by name, each [B, ...]. For a model over S sequences of L steps, [S, L, ...].


def take(rows: Rows, indices: np.ndarray) -> Rows:
    return {name: array[indices] for name, array in rows.items()}


class Model(NamedTuple):
    """The value network's distribution is a Gaussian of unit variance around the value."""

    runtime: Runtime
    parameters: Parameters
    inputs: Dict[str, Tensor]
    distribution: Distribution
    noise: Tensor
    head: Optional[Head] = None
    memory: Optional[Memory] = None  # below the head
    sequence_steps: int = 1  # L, if it takes sequences

    def entries_for(self, rows: int) -> int:
        """How many entries along a batch's first axis hold about this many rows."""
        return max(1, rows // self.sequence_steps)

    def gradient(self, loss: Tensor) -> Tensor:
        """The flat gradient of `loss` plus the network's weight decay."""
        return flat_gradient(loss + self.parameters.network.weight_decay_loss(), self.parameters.variables)
