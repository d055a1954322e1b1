"""The linear algebra of one block, as pure functions."""

from typing import Optional, Tuple

import numpy as np
from scipy.linalg import lapack

from trpo_kfac.optim.arithmetic import all_finite, tolerant

WIDEST_IN_FLOAT64 = 1024


def split_damping(inputs: np.ndarray, outputs: np.ndarray, damping: float) -> Tuple[float, float]:
    """Factored Tikhonov damping (Martens and Grosse 2015, section 6.3): sqrt(damping) times pi, and over pi.

    pi^2 is the ratio of the two factors' mean eigenvalues, or 1 if either is zero.
    """
    input_size, output_size = (float(factor.diagonal().mean(dtype=np.float64)) for factor in (inputs, outputs))
    pi = (input_size / output_size) ** 0.5 if input_size > 0 and output_size > 0 else 1.0
    return damping**0.5 * pi, damping**0.5 / pi


def damped(factor: np.ndarray, damping: float) -> np.ndarray:
    """In float64, but for factors so wide that the time matters more."""
    matrix = factor.astype(np.float64 if len(factor) <= WIDEST_IN_FLOAT64 else np.float32)
    matrix.flat[:: len(matrix) + 1] += damping
    return matrix


@tolerant
def cholesky_inverse(matrix: np.ndarray) -> Optional[np.ndarray]:
    """The inverse in float32, or None if the matrix is not positive definite or the inverse is not finite."""
    factorize, invert = lapack.get_lapack_funcs(("potrf", "potri"), [matrix])
    lower, failed = factorize(matrix.T, lower=True)
    if failed:
        return None
    half, failed = invert(lower, lower=True, overwrite_c=True)
    inverse = np.ascontiguousarray(half + half.T, np.float32)
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse if not failed and all_finite(inverse) else None


def condition_number(matrix: np.ndarray, inverse: np.ndarray) -> float:
    """In the 1-norm, which needs no eigenvalues."""
    return float(np.abs(matrix).sum(axis=0).max() * np.abs(inverse).sum(axis=0, dtype=np.float64).max())
