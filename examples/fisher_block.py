"""A Fisher block of your own: the exact diagonal, for the output layer.

trpo-kfac train env.id=CartPole-v1 kfac.block=examples/fisher_block.py:diagonal_output
"""

from typing import Any, Dict, Optional

import numpy as np

from trpo_kfac.graph import MatrixLayer, tf


class Diagonal:
    def statistics(self, inputs: Any, gradients: Any) -> Dict[str, Any]:
        """A row's gradient is the outer product of its input and its gradient. This sums their squares."""
        return {"squares": tf.matmul(inputs**2, gradients**2, transpose_a=True)}

    def invert(self, statistics: Dict[str, np.ndarray], damping: float) -> Dict[str, np.ndarray]:
        return {"scale": 1 / (statistics["squares"] + damping)}

    def solve(self, inverse: Dict[str, np.ndarray], gradient: np.ndarray) -> np.ndarray:
        return inverse["scale"] * gradient


def diagonal_output(layer: MatrixLayer) -> Optional[Diagonal]:
    return Diagonal() if layer.name == "output" else None
