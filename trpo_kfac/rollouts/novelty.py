"""How unusual each observation is, among those of the latest batches."""

from typing import Any, Dict

import numpy as np

from trpo_kfac.rollouts.returns import standardize

FEATURES = 128
DECAY = 0.98  # of the memory, at each batch
FREQUENCY = 2.0  # observations count as alike within 1 / FREQUENCY standard deviations in every column


class Novelty:
    """The elliptical bonus of Henaff et al. 2022, over the whole run and on random cosine features f.

    With A the decayed sum of f f' so far, f' inverse(A + I) f is about 1 / (visits to similar observations).
    """

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self._frequencies = rng.normal(0, FREQUENCY / width**0.5, (width, FEATURES)).astype(np.float32)
        self._phases = rng.uniform(0, 2 * np.pi, FEATURES).astype(np.float32)
        self._memory = np.zeros((FEATURES, FEATURES))

    def visit(self, vectors: np.ndarray) -> np.ndarray:
        """Remember normalised observations [B, width], and return the logarithm of their novelty [B].

        It is standardised over the batch, so that as a reward it favours neither long episodes nor short ones.
        """
        features = np.cos(vectors @ self._frequencies + self._phases).astype(np.float64) * (2 / FEATURES) ** 0.5
        self._memory = DECAY * self._memory + features.T @ features
        inverse = np.linalg.inv(self._memory + np.eye(FEATURES))
        return standardize(np.log(np.einsum("bf,bf->b", features @ inverse, features)))

    def state(self) -> Dict[str, Any]:
        return {"frequencies": self._frequencies, "phases": self._phases, "memory": self._memory}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._frequencies, self._phases, self._memory = state["frequencies"], state["phases"], state["memory"]
