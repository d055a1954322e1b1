"""Initialisers draw in NumPy, so one seed gives the same network on both stacks."""

from typing import Callable, Sequence, Union

import numpy as np

Initializer = Callable[[Sequence[int], np.random.Generator], np.ndarray]  # the last axis of the shape is the outputs


def constant_initializer(value: Union[float, np.ndarray]) -> Initializer:
    return lambda shape, rng: np.full(shape, value, np.float32)


def ortho_init(scale: float = 1.0) -> Initializer:
    """`scale` times a matrix [inputs, outputs] whose shorter side is orthonormal (Saxe et al. 2014)."""

    def initialize(shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        inputs, outputs = int(np.prod(shape[:-1])), shape[-1]
        q, r = np.linalg.qr(rng.standard_normal((max(inputs, outputs), min(inputs, outputs))))
        q *= np.sign(np.diag(r))  # makes the draw uniform
        return (scale * (q if inputs >= outputs else q.T)).reshape(shape).astype(np.float32)

    return initialize


def uniform_initializer(scale: float = 1.0) -> Initializer:
    """Uniform within `scale` * sqrt(6 / (inputs + outputs)) (Glorot and Bengio 2010), which is TensorFlow's default."""

    def initialize(shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        bound = scale * (6 / (np.prod(shape[:-1]) + np.prod(shape[:-2]) * shape[-1])) ** 0.5
        return rng.uniform(-bound, bound, shape).astype(np.float32)

    return initialize


def normalized_columns_initializer(scale: float = 1.0) -> Initializer:
    """Gaussian weights, with those into each output scaled to the norm `scale`."""

    def initialize(shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        weights = rng.standard_normal((int(np.prod(shape[:-1])), shape[-1]))
        return (scale * weights / np.linalg.norm(weights, axis=0)).reshape(shape).astype(np.float32)

    return initialize
