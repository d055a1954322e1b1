"""Distributions, torsos, and the policy and value networks."""

from trpo_kfac.nets.distributions import Bernoulli, Categorical, Distribution, Gaussian
from trpo_kfac.nets.torsos import clear_cnn, impala_cnn, mlp, nature_cnn, pooled_cnn, small_cnn

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Gaussian",
    "clear_cnn",
    "impala_cnn",
    "mlp",
    "nature_cnn",
    "pooled_cnn",
    "small_cnn",
]
