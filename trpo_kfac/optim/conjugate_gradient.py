"""Preconditioned conjugate gradient."""

from typing import Callable, NamedTuple, Optional

import numpy as np

from trpo_kfac.optim.arithmetic import dot, without_float_warnings

Operator = Callable[[np.ndarray], np.ndarray]


class Solution(NamedTuple):
    x: np.ndarray
    curvature: float  # x'Ax; 0 if no iteration succeeded


@without_float_warnings
def conjugate_gradient(
    multiply: Operator, b: np.ndarray, iterations: int, precondition: Optional[Operator] = None
) -> Solution:
    """Approximately solve Ax = b with one product an iteration. `precondition` approximates A's inverse.

    Stops early on convergence, and at curvature that is not positive and finite.
    """
    x, residual = np.zeros(len(b)), b.astype(np.float64)
    direction, previous, first = x, np.inf, None
    for _ in range(iterations):
        preconditioned = precondition(residual) if precondition else residual
        size = dot(residual, preconditioned)
        first = size if first is None else first
        if not 1e-14 * first < size < np.inf:
            break
        direction = preconditioned + size / previous * direction
        product = multiply(direction)
        curvature = dot(direction, product)
        if not 0 < curvature < np.inf:
            break
        x, residual, previous = x + size / curvature * direction, residual - size / curvature * product, size
    return Solution(x, dot(x, b - residual))
