"""Solves with L * kron(A, G) + damping * I itself, in the eigenvectors of the two factors."""

import functools
from typing import Dict, List, NamedTuple, Optional, Sequence

import numpy as np

from trpo_kfac.graph.runtime import Feed
from trpo_kfac.kfac.engine import Block, Engine
from trpo_kfac.optim.arithmetic import all_finite, tolerant


class Spectrum(NamedTuple):
    """One layer's damped block. Entry [i, o] of `eigenvalues` belongs to input vector i and output vector o."""

    input_vectors: np.ndarray
    output_vectors: np.ndarray
    eigenvalues: np.ndarray


class ExactDamping(Engine):
    """Takes its factors from another engine, and replaces that engine's inverses."""

    def __init__(self, source: Engine) -> None:
        super().__init__(source.layers)
        self._source = source
        zeros = functools.partial(np.zeros, dtype=np.float32)
        self._spectra = [
            Spectrum(zeros((inputs, inputs)), zeros((outputs, outputs)), zeros((inputs, outputs)) + 1)
            for inputs, outputs in self._shapes
        ]

    def update_statistics(self, feed: Feed) -> bool:
        return self._source.update_statistics(feed)

    @tolerant
    def invert(self, index: int, damping: float) -> Optional[float]:
        block = self._source.blocks()[index]
        try:
            input_values, input_vectors = np.linalg.eigh(block.input_sum / block.weight)
            output_values, output_vectors = np.linalg.eigh(block.output_sum / block.weight)
        except np.linalg.LinAlgError:
            return None
        products = np.outer(input_values.clip(0), output_values.clip(0))  # rounding can make a zero negative
        eigenvalues = self._locations[index] * products + np.float32(damping)
        if not all_finite(eigenvalues, 1 / eigenvalues):
            return None
        self._spectra[index] = Spectrum(*map(np.ascontiguousarray, (input_vectors, output_vectors, eigenvalues)))
        return float(eigenvalues.max()) / float(eigenvalues.min())

    @tolerant
    def solve(self, index: int, matrix: np.ndarray) -> np.ndarray:
        inputs, outputs, eigenvalues = self._spectra[index]
        return inputs @ (inputs.T @ matrix @ outputs / eigenvalues) @ outputs.T

    def blocks(self) -> List[Block]:
        return self._source.blocks()

    def load_blocks(self, blocks: Sequence[Block]) -> None:
        self._source.load_blocks(blocks)

    def state(self) -> Dict[str, Dict[str, np.ndarray]]:
        blocks = super().state()
        return {name: {**blocks[name], **spectrum._asdict()} for name, spectrum in zip(blocks, self._spectra)}

    def load_state(self, state: Dict[str, Dict[str, np.ndarray]]) -> None:
        super().load_state(state)
        self._spectra = [Spectrum(*(state[layer.name][part] for part in Spectrum._fields)) for layer in self.layers]
