"""Fits one of KNAC's twin critics to fixed targets."""

from typing import List, NamedTuple, Tuple

import numpy as np

from trpo_kfac.algorithms.on_policy.losses import half_squared_error
from trpo_kfac.config import Config
from trpo_kfac.graph import tf
from trpo_kfac.kfac.eigen_steps import EigenSettings, EigenSteps
from trpo_kfac.nets.model import Model, Rows


class Fit(NamedTuple):
    loss: float  # the mean over its steps
    non_finite_steps: int


class CriticFit:
    """It shares no weights and no random numbers with its twin, so two cores can fit both at once."""

    def __init__(self, config: Config, model: Model, rng: np.random.Generator) -> None:
        self._own, self._rng, self._names = config.critic, rng, [*model.inputs, "targets"]
        predictions, targets = model.distribution.mode(), tf.placeholder(tf.float32, [None])
        settings = EigenSettings(
            weight_decay=config.critic.weight_decay,
            rotates=config.critic.optimizer == "eigen_adam",
            max_gigabytes=config.limits.network_gb,
            check_layers=":" in config.critic.torso,  # a user's own torso
        )
        outputs = model.distribution.records(tf.ones_like(predictions))  # with one output, that is exact
        loss, inputs = half_squared_error(tf.reshape(predictions, [-1]), targets), {**model.inputs, "targets": targets}
        self.optimizer = EigenSteps(model.runtime, model.parameters, outputs, inputs, loss, settings)

    def fit(self, samples: Rows, steps: int, share: float) -> Fit:
        """One pass over the samples, at this share of the learning rate. The first minibatch feeds the factors."""
        results: List[Tuple[float, bool]] = []
        for rows in np.array_split(self._rng.permutation(len(samples["targets"])), steps):
            minibatch = {name: samples[name].take(rows, axis=0) for name in self._names}  # quicker than [rows]
            if not results:
                self.optimizer.observe(minibatch)  # if that is not finite, the step fails too and is counted
            results.append(self.optimizer.step(minibatch, share * self._own.learning_rate))
        return Fit(sum(loss for loss, _ in results) / steps, sum(not is_finite for _, is_finite in results))
