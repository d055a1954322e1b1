"""The policy that plays the envs while KNAC learns."""

from typing import Dict

import numpy as np

from trpo_kfac.nets.model import Model
from trpo_kfac.rollouts.trajectory import Inputs


class Behaviour:
    """A copy of the trained policy, which stays the same while that one takes its steps.

    The averaged policy would explore too little: the trained one's jitter between iterations is lasting noise.
    """

    def __init__(self, policy: Model) -> None:
        self.parameters, self._distribution = policy.parameters, policy.distribution
        inputs = {**policy.inputs, "noise": policy.noise}
        self._sample = policy.runtime.function(inputs, [policy.distribution.sample(policy.noise)])

    def sample(self, inputs: Inputs, rng: np.random.Generator) -> Dict[str, np.ndarray]:
        noise = self._distribution.draw_noise(rng, len(inputs["step"]))
        return {"samples": self._sample({**inputs, "noise": noise})[0]}
