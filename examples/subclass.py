"""A shipped algorithm, changed: PPO whose learning rate falls and starts again, several times in a run.

trpo-kfac train env.id=CartPole-v1 algo=examples/subclass.py:RestartingPpo algo_kwargs.cycles=2 ppo.epochs=4
"""

from typing import Dict

import numpy as np

from trpo_kfac import Config
from trpo_kfac.algorithms import Objective, Ppo, UpdateStats


class RestartingPpo(Ppo):
    def __init__(self, config: Config, objective: Objective, rng: np.random.Generator, cycles: int = 3) -> None:
        super().__init__(config, objective, rng)
        self.cycles = cycles

    def update(self, rows: Dict[str, np.ndarray], progress: float) -> UpdateStats:
        progress_in_cycle = progress * self.cycles % 1
        return super().update(rows, progress_in_cycle)
