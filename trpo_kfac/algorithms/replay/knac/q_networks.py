"""KNAC's Q networks, for any action.

An action has Box elements and discrete factors: each Discrete part or element of a MultiDiscrete, and each bit.
A Q network takes the Box elements as inputs. It is asked about one factor at a time, and gives the values of all of
that factor's choices, given what the other factors chose.
"""

from typing import Dict, List, Optional, Sequence

import numpy as np

from trpo_kfac.algorithms.critics import critic_vector, without_recurrent_critic
from trpo_kfac.config import Config
from trpo_kfac.envs.spaces import Space
from trpo_kfac.graph import Tensor, tf
from trpo_kfac.nets.building import ModelBuilder, Sensors, new_network
from trpo_kfac.nets.distributions import Bernoulli, Distribution, Gaussian
from trpo_kfac.nets.model import Model, value_head


def factor_sizes(action: Space) -> List[int]:
    """How many choices each discrete factor has, in the order of a sample's columns."""
    bits = action.size - len(action.low) - len(action.categories)
    return [*action.categories, *[2] * bits]


def choices_by_factor(action: Space) -> np.ndarray:
    """[factors, choices], with 1 at each factor's own choices. A Box alone counts as one factor with one choice."""
    sizes = factor_sizes(action) or [1]
    return np.repeat(np.eye(len(sizes), dtype=np.float32), sizes, axis=1)


def choice_probabilities(distribution: Distribution) -> Tensor:
    """[B, choices], in the order of `choices_by_factor`."""

    def of_part(part: Distribution) -> Tensor:
        if not isinstance(part, Bernoulli):
            return part.features()
        return tf.reshape(tf.stack([1 - part.features(), part.features()], axis=2), [-1, 2 * part.noise_width])

    columns = [of_part(part) for part in distribution.discrete_parts]
    return tf.concat(columns, axis=1) if columns else tf.ones_like(distribution.mode()[:, :1])


def asked_choices(action: Space, inputs: Dict[str, Tensor]) -> Tensor:
    """[B or 1, choices], with 1 at the choices of the factor that a network is asked about."""
    by_factor = choices_by_factor(action)
    return tf.gather(by_factor, inputs["factor"]) if "factor" in inputs else tf.constant(by_factor)


def choice_values(twin: Model) -> Tensor:
    """[B, choices]: all of a network's outputs. Only those of the factor that it was asked about mean anything."""
    return twin.parameters.network.layers[-1].calls[0].outputs


def build_twins(
    names: Sequence[str],
    config: Config,
    action: Space,
    sensors: Sensors,
    inputs: Dict[str, Tensor],
    vector: Tensor,
    dynamics: Optional[Model],
    rng: np.random.Generator,
) -> List[Model]:
    """They see the state as `vector`, and the predictions of any model. Their output is for `inputs["action"]`.

    They are separate networks, because TensorFlow's batched product is no faster on a CPU.
    """
    config = without_recurrent_critic(config)
    sizes = factor_sizes(action)
    seen = inputs["action"]
    if sizes:
        indices = tf.cast(seen[:, len(action.low) :], tf.int32)
        one_hots = tf.concat([tf.one_hot(indices[:, index], size) for index, size in enumerate(sizes)], axis=1)
        chosen = one_hots * asked_choices(action, inputs)
        seen = seen[:, : len(action.low)]
        if len(sizes) > 1:
            seen = tf.concat([seen, one_hots - chosen], axis=1) if action.low else one_hots - chosen
    vector = critic_vector(config.critic, {**inputs, "vector": vector, "action": seen})
    if dynamics:
        vector = tf.concat([vector, dynamics.distribution.mode()], axis=1)

    def build(name: str) -> Model:
        builder = ModelBuilder(new_network(name, config.critic, config, rng), config.critic, sensors.blind(), vector)
        layer = builder.last_layer(sum(sizes) or 1)

        def chosen_value(features: Tensor) -> Gaussian:
            return Gaussian(tf.reduce_sum(layer(features) * chosen, axis=1, keepdims=True), tf.zeros([1]))

        return builder.finish(inputs, [chosen_value if sizes else value_head(layer)])[0]

    return [build(name) for name in names]
