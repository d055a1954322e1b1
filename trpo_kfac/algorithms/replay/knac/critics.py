"""Fits KNAC's twin critics to fixed targets."""

from typing import Iterable, Iterator, List, NamedTuple, Sequence, Tuple

import numpy as np

from trpo_kfac.algorithms.on_policy.critic_steps import eigen_steps
from trpo_kfac.config import Config
from trpo_kfac.kfac.eigen_steps import EigenSteps
from trpo_kfac.nets.model import Model, Rows


class Fit(NamedTuple):
    loss: float  # the mean over its steps
    non_finite_steps: int


def shuffled(samples: Rows, names: Sequence[str], parts: int, rng: np.random.Generator) -> Iterator[Rows]:
    for rows in np.array_split(rng.permutation(len(samples["targets"])), parts):
        yield {name: samples[name].take(rows, axis=0) for name in names}  # quicker than [rows]


def descend(optimizer: EigenSteps, minibatches: Iterable[Rows], learning_rate: float) -> Fit:
    """One step on each minibatch. The first one feeds the factors."""
    results: List[Tuple[float, bool]] = []
    for minibatch in minibatches:
        if not results:
            optimizer.observe(minibatch)  # if that is not finite, the step fails too and is counted
        results.append(optimizer.step(minibatch, learning_rate))
    return Fit(sum(loss for loss, _ in results) / len(results), sum(not is_finite for _, is_finite in results))


class CriticFit:
    """It shares no weights and no random numbers with its twin, so two cores can fit both at once."""

    def __init__(self, config: Config, model: Model, rng: np.random.Generator) -> None:
        self._own, self._rng, self._names = config.critic, rng, [*model.inputs, "targets"]
        self.optimizer = eigen_steps(config, model.parameters, [model], ":" in config.critic.torso)

    def fit(self, samples: Rows, steps: int, share: float) -> Fit:
        """One pass over the samples, at this share of the learning rate."""
        minibatches = shuffled(samples, self._names, steps, self._rng)
        return descend(self.optimizer, minibatches, share * self._own.learning_rate)
