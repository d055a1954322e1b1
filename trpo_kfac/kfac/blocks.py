"""Each layer's block of the Fisher matrix: averaged over batches, damped, inverted, and solved with.

All of it is NumPy. There a result can be checked before it replaces anything, and Cholesky runs in float64.
"""

import abc
from typing import Callable, Dict, Optional, Tuple

import numpy as np

from trpo_kfac.kfac.factors import (
    Averages,
    cholesky_inverse,
    condition_number,
    damped,
    diagonal_inverse,
    diagonal_sides,
    relative_damping,
    split_damping,
    times,
)
from trpo_kfac.optim.arithmetic import all_finite

Arrays = Dict[str, np.ndarray]
Inverter = Callable[[np.ndarray], Optional[np.ndarray]]  # None if the matrix has no finite inverse


class EstimatedBlock(abc.ABC):
    """A block that is estimated from batches. `averages` holds the estimate, and `inverse` what `solve` uses."""

    averages: Averages
    inverse: Arrays  # until the first inversion, it makes `solve` give zeros

    @abc.abstractmethod
    def invert(self, damping: float) -> Optional[float]:
        """Refresh `inverse` and return a condition number; or, if that fails, change nothing and return None."""

    @abc.abstractmethod
    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """The inverse of the damped block times the layer's flat gradient."""

    def state(self) -> Arrays:
        return {**self.averages.state(), **self.inverse}

    def load_state(self, state: Arrays) -> None:
        self.averages.load_state(state)
        self.inverse = {name: state[name] for name in self.inverse}


class FullBlock(EstimatedBlock):
    """The block F itself, for a layer with few parameters. It solves with F + damping * I."""

    def __init__(self, size: int, decay: float, debias: bool) -> None:
        self.averages = Averages({"fisher": size}, decay, debias)
        self.inverse = {"fisher_inverse": np.zeros((size, size), np.float32)}

    def invert(self, damping: float) -> Optional[float]:
        matrix = damped(self.averages.means()[0], damping)
        inverse = cholesky_inverse(matrix)
        if inverse is None:
            return None
        self.inverse = {"fisher_inverse": inverse}
        return condition_number(matrix, inverse)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self.inverse["fisher_inverse"] @ gradient


class KroneckerBlock(EstimatedBlock):
    """L * kron(A, G), with the damping split between the two factors.

    For the gradient V as a matrix [inputs, outputs], it gives inverse(damped A) V inverse(damped G) / L.
    """

    def __init__(
        self, shape: Tuple[int, int], locations: int, decay: float, debias: bool, inverter: Inverter = cholesky_inverse
    ) -> None:
        self._shape, self._locations, self._inverter = shape, locations, inverter
        inputs, outputs = shape
        self.averages = Averages({"input": inputs, "output": outputs}, decay, debias, diagonal_sides(outputs))
        self.inverse = dict(zip(("input_inverse", "output_inverse"), map(np.zeros_like, self.averages.sums.values())))

    def invert(self, damping: float) -> Optional[float]:
        factors = self.averages.means()
        matrices = list(map(damped, factors, self._dampings(factors[0], factors[1], damping)))
        inverses = []
        for matrix in matrices:
            inverse = self._inverter(matrix) if matrix.ndim == 2 else diagonal_inverse(matrix)
            if inverse is None:
                return None
            inverses.append(inverse)
        self.inverse = dict(zip(self.inverse, inverses))
        return max(map(condition_number, matrices, inverses))

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        inputs, outputs = self.inverse.values()
        return (times(inputs @ gradient.reshape(self._shape), outputs) / self._locations).ravel()

    def _dampings(self, inputs: np.ndarray, outputs: np.ndarray, damping: float) -> Tuple[float, float]:
        """What to add to the diagonals of A and of G."""
        return split_damping(inputs, outputs, damping / self._locations)


class RelativeBlock(KroneckerBlock):
    """Each factor is damped by `damping` times its own mean eigenvalue, and A by `input_ratio` times that.

    It is for images. The gradient at each location is tiny, so factored damping would swamp A's small eigenvalues,
    and keep K-FAC from whitening the patches. Whitening is what brings a small sprite out of its background.
    """

    def __init__(
        self, shape: Tuple[int, int], locations: int, decay: float, debias: bool, inverter: Inverter, input_ratio: float
    ) -> None:
        super().__init__(shape, locations, decay, debias, inverter)
        self._input_ratio = input_ratio

    def _dampings(self, inputs: np.ndarray, outputs: np.ndarray, damping: float) -> Tuple[float, float]:
        return relative_damping(inputs, self._input_ratio * damping), relative_damping(outputs, damping)


class EigenBlock(KroneckerBlock):
    """L * kron(A, G) + damping * I exactly. In the eigenvectors of A and G, that matrix is diagonal."""

    def __init__(self, shape: Tuple[int, int], locations: int, decay: float, debias: bool) -> None:
        super().__init__(shape, locations, decay, debias)
        self.inverse = {
            "input_vectors": np.zeros_like(self.averages.sums["input_sum"]),
            "output_vectors": np.zeros_like(self.averages.sums["output_sum"]),
            "eigenvalues": np.ones(shape, np.float32),  # [i, o] belongs to input vector i and output vector o
        }

    def invert(self, damping: float) -> Optional[float]:
        try:
            (input_values, input_vectors), (output_values, output_vectors) = map(_eigen, self.averages.means())
        except np.linalg.LinAlgError:
            return None
        products = np.outer(input_values.clip(0), output_values.clip(0))  # rounding can make a zero negative
        eigenvalues = self._locations * products + np.float32(damping)
        if not all_finite(eigenvalues, 1 / eigenvalues):
            return None
        self.inverse = dict(zip(self.inverse, map(np.ascontiguousarray, (input_vectors, output_vectors, eigenvalues))))
        return float(eigenvalues.max()) / float(eigenvalues.min())

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        inputs, outputs, eigenvalues = self.inverse.values()
        rotated = times(inputs.T @ gradient.reshape(self._shape), outputs)
        return times(inputs @ (rotated / eigenvalues), outputs.T).ravel()


def _eigen(factor: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """Its eigenvalues and eigenvectors."""
    return np.linalg.eigh(factor) if factor.ndim == 2 else (factor, np.ones_like(factor))
