"""What all K-FAC engines offer: update the statistics, refresh the inverses, precondition a gradient.

A layer's Fisher block is taken as L * kron(A, G). A = E[a a'] is over its inputs, with a 1 appended for the bias.
G = E[g g'] is over the gradients at its pre-activation of the log-likelihood of targets drawn from the model.
Both are means over the L locations at which the weights are applied; L is 1 for a dense layer.
"""

import abc
from typing import Dict, List, NamedTuple, Optional, Sequence

import numpy as np

from trpo_kfac.graph.records import LayerRecord
from trpo_kfac.graph.runtime import Feed
from trpo_kfac.optim.arithmetic import tolerant

RETRIES = 4
LEAST_RETRY_DAMPING = 1e-4


class Block(NamedTuple):
    """One layer's stored state, the same for all engines. A factor is its sum over `weight`."""

    weight: np.ndarray
    input_sum: np.ndarray
    output_sum: np.ndarray
    input_inverse: np.ndarray
    output_inverse: np.ndarray


class Inversion(NamedTuple):
    condition: float  # the largest condition number among the damped matrices that were inverted
    failures: int  # factorisations that failed


class Engine(abc.ABC):
    def __init__(self, layers: Sequence[LayerRecord]) -> None:
        self.layers = layers
        self._shapes = [layer.block_shape for layer in layers]
        self._locations = [layer.locations for layer in layers]

    @abc.abstractmethod
    def update_statistics(self, feed: Feed) -> bool:
        """Fold a batch into the running factors. If the result is not finite, change nothing and return False."""

    @abc.abstractmethod
    def invert(self, index: int, damping: float) -> Optional[float]:
        """Refresh one layer's inverses and return their condition number; or change nothing and return None."""

    @abc.abstractmethod
    def blocks(self) -> List[Block]: ...

    @abc.abstractmethod
    def load_blocks(self, blocks: Sequence[Block]) -> None: ...

    @tolerant
    def solve(self, index: int, matrix: np.ndarray) -> np.ndarray:
        """inverse(A) V inverse(G) / L for one layer's matrix V. Zeros before any inversion."""
        block = self.blocks()[index]
        return block.input_inverse @ matrix @ block.output_inverse / self._locations[index]

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        """`solve` for each layer's part of the flat vector."""
        result, start = np.empty_like(gradient), 0
        for index, shape in enumerate(self._shapes):
            end = start + shape[0] * shape[1]
            result[start:end] = self.solve(index, gradient[start:end].reshape(shape)).ravel()
            start = end
        return result

    def refresh_inverses(self, damping: float) -> Inversion:
        """A failed factorisation is tried again with more damping. If all tries fail, the last good inverse stays."""
        retry = max(10 * damping, LEAST_RETRY_DAMPING)
        dampings = [damping, *(retry * 100**index for index in range(RETRIES))]
        conditions, failures = [], 0
        for index in range(len(self.layers)):
            for attempt in dampings:
                condition = self.invert(index, attempt)
                if condition is not None:
                    conditions.append(condition)
                    break
                failures += 1
        return Inversion(max(conditions, default=float("nan")), failures)

    def state(self) -> Dict[str, Dict[str, np.ndarray]]:
        return {layer.name: dict(block._asdict()) for layer, block in zip(self.layers, self.blocks())}

    def load_state(self, state: Dict[str, Dict[str, np.ndarray]]) -> None:
        self.load_blocks([Block(*(state[layer.name][part] for part in Block._fields)) for layer in self.layers])
