"""The last layers: from features [B, F] to a distribution. Each can be applied more than once."""

from typing import Callable, Optional

from trpo_kfac.envs.spaces.space import Space
from trpo_kfac.graph.backend import Tensor, tf
from trpo_kfac.graph.layers import Dense, free_parameter
from trpo_kfac.nets.distributions import Bernoulli, Categorical, Distribution, Gaussian

Head = Callable[[Tensor], Distribution]

LOG_STD_BOUNDS = (-7.0, 2.0)  # a std from 0.001 to 7 half-ranges: float32 likelihoods stay accurate
LOG_STD_FISHER = 2.0
FORBIDDEN_LOGIT = -1e9  # -inf would give NaN in the entropy and the KL


def policy_head(layer: Dense, action: Space, log_std: float, mask: Optional[Tensor]) -> Head:
    """The `mask` [B, logits] is part of the distribution, so sampling, entropy, KL and Fisher all keep to it."""
    if action.kind == "Box":
        initial = [log_std] * action.size
        own = free_parameter(layer.network, initial, "log_std", fisher=LOG_STD_FISHER, bounds=LOG_STD_BOUNDS)
        return lambda features: Gaussian(layer(features), own)
    if mask is None:
        return lambda features: Bernoulli(layer(features))
    return lambda features: Categorical(_masked(layer(features), mask), action.categories)


def value_head(layer: Dense) -> Head:
    return lambda features: Gaussian(layer(features), tf.zeros([1]))


def _masked(logits: Tensor, mask: Tensor) -> Tensor:
    return tf.where(mask, logits, tf.fill(tf.shape(logits), FORBIDDEN_LOGIT))
