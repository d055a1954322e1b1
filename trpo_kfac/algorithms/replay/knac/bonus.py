"""KNAC's bonus for novel states. It is computed when steps are drawn, so the buffer holds no stale bonus."""

from typing import Any, Dict, Optional

import numpy as np

from trpo_kfac.config import Config
from trpo_kfac.envs.spaces.observations import ImageSpec
from trpo_kfac.rollouts.exploration import Novelty, gives_guidance
from trpo_kfac.rollouts.trajectory import Inputs, Trajectory, as_rows

MEMORY_STEPS = 100_000  # after this many steps, a visit counts 1 / e as much


class NoveltyBonus:
    """It pays only if the first batch's rewards are sparse or give no guidance, and fades until `exploration.until`."""

    def __init__(self, config: Config, width: int, rng: np.random.Generator, image: Optional[ImageSpec] = None) -> None:
        self._own = config.exploration
        self._novelty = Novelty(width, rng, np.exp(-config.batch_size / MEMORY_STEPS), image)
        self.is_guided: Optional[bool] = None
        self.weight = 0.0

    def follow(self, batch: Trajectory, progress: float) -> None:
        if self.is_guided is None:
            is_sparse = 0.5 < np.mean(batch.rewards == batch.rewards.min()) < 1  # one lucky start looks like guidance
            self.is_guided = not is_sparse and gives_guidance(batch.rewards, batch.inputs["vector"], batch.episodes)
        self.weight = 0.0 if self.is_guided else self._own.novelty * max(0.0, 1 - progress / self._own.until)
        if self.weight:
            inputs = as_rows(batch.inputs)
            self._novelty.remember(inputs["vector"], inputs.get("image"))

    def __call__(self, inputs: Inputs) -> np.ndarray:
        """What to add to the scaled rewards [B] of the steps that led to these inputs."""
        if not self.weight:
            return np.zeros(len(inputs["vector"]))
        return self.weight * self._novelty.measure(inputs["vector"], inputs.get("image"))

    def state(self) -> Dict[str, Any]:
        return {"is_guided": self.is_guided, **self._novelty.state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.is_guided = state["is_guided"]
        self._novelty.load_state(state)
