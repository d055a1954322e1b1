"""The agent's policy under KNAC: a moving average of the trained one."""

import numpy as np

from trpo_kfac.graph import Parameters


class PolicyAverage:
    """Random initial weights have no part in it. Weights that `has_learnt` count as a full average."""

    def __init__(self, parameters: Parameters, decay: float, has_learnt: bool) -> None:
        self._parameters, self._decay = parameters, decay
        self.weight = float(has_learnt)  # of all that it has taken in; it rises to 1

    def take_in(self, trained: np.ndarray) -> None:
        self.weight = self._decay * self.weight + (1 - self._decay)
        share = (1 - self._decay) / self.weight
        average = self._parameters.values
        self._parameters.assign(average + share * (trained - average))
