"""A new kind of layer, in a torso that applies it to each number of the observation.

trpo-kfac train env.id=CartPole-v1 policy.torso=examples/layer.py:waves
"""

from typing import Any

import numpy as np

from trpo_kfac.graph import LayerNorm, MatrixLayer, Network, flatten, ortho_init, tf

FREQUENCIES = np.float32([0.25, 0.5, 1.0])


class Waves(MatrixLayer):
    """[...] to [..., 8]: learned sums of sines and cosines of each input."""

    def build(self, inputs: Any) -> None:
        self.add_variable("weight", (2 * len(FREQUENCIES), 8), ortho_init())

    def rows(self, inputs: Any) -> Any:
        angles = inputs[..., None] * FREQUENCIES
        return tf.concat([tf.sin(angles), tf.cos(angles)], axis=-1)

    def apply(self, inputs: Any) -> Any:
        return tf.tensordot(self.rows(inputs), self.variables["weight"], 1)


def waves(network: Network, inputs: Any) -> Any:
    return tf.tanh(LayerNorm(network, "norm")(flatten(Waves(network, "waves")(inputs))))
