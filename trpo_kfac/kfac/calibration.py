"""Measures by how much the Kronecker block of each convolution under-estimates its curvature.

The block assumes that gradients at different locations are uncorrelated, and independent of the inputs. With one
small object on a still background they are neither. The true curvature is then tens of times the block's, and the
convolutions take the whole trust region for little gain. Their direction is still good, so it is only rescaled.
"""

from typing import Any, Dict, Mapping, Sequence

import numpy as np

from trpo_kfac.graph.backend import Tensor, tf
from trpo_kfac.graph.parameters import flat_gradient
from trpo_kfac.graph.records import LayerRecord, OutputRecord
from trpo_kfac.graph.runtime import Feed, Runtime
from trpo_kfac.kfac.engine import Engine
from trpo_kfac.optim.arithmetic import all_finite, dot, tolerant

ROWS = 64  # in each half


class Calibration:
    """One half of the rows gives a typical direction d = inverse(block) s, from a gradient s of sampled targets.

    The block predicts a curvature of d's along it. The other half measures E[(d' score)^2], which is exact.
    """

    def __init__(
        self,
        runtime: Runtime,
        engine: Engine,
        outputs: Sequence[OutputRecord],
        inputs: Mapping[str, Tensor],
        decay: float,
    ) -> None:
        self._engine, self._decay = engine, decay
        self._indices = [index for index, layer in enumerate(engine.layers) if layer.convolution]
        layers = [engine.layers[index] for index in self._indices]
        log_likelihood = tf.add_n([tf.reduce_sum(output.log_likelihood) for output in outputs])
        scores = [flat_gradient(log_likelihood, list(layer.variables.values())) for layer in layers]
        self._scores = runtime.function(inputs, scores)
        directions = {f"direction/{layer.name}": tf.placeholder(tf.float32, layer.block_shape) for layer in layers}
        gradients = tf.gradients(log_likelihood, [layer.preactivation for layer in layers])
        curvatures = list(map(_curvature, layers, directions.values(), gradients))
        self._curvatures, self._names = runtime.function({**inputs, **directions}, curvatures), list(directions)
        self._sums = {layer.name: np.zeros(2) for layer in layers}  # running: measured, predicted

    @property
    def scales(self) -> Dict[str, float]:
        """By layer. Never below 1: where damping makes the block the larger, that is meant."""
        return {
            name: max(1.0, measured / predicted) if predicted > 0 else 1.0
            for name, (measured, predicted) in self._sums.items()
        }

    @tolerant
    def update(self, feed: Feed) -> None:
        size = min(ROWS, len(next(iter(feed.values()))) // 2)
        if not size:
            return
        first, second = ({name: array[start : start + size] for name, array in feed.items()} for start in (0, size))
        predicted = []
        for index, name, score in zip(self._indices, self._names, self._scores(first)):
            second[name] = self._engine.solve(index, score.reshape(self._engine.layers[index].block_shape))
            predicted.append(dot(second[name].ravel(), score))
        for (name, sums), *pair in zip(list(self._sums.items()), self._curvatures(second), predicted):
            if all_finite(np.array(pair)):
                self._sums[name] = self._decay * sums + pair

    def state(self) -> Dict[str, Any]:
        return dict(self._sums)

    def load_state(self, state: Dict[str, Any]) -> None:
        self._sums.update(state)


def _curvature(layer: LayerRecord, direction: Tensor, gradient: Tensor) -> Tensor:
    """The mean over examples of (direction' score)^2, without forming any example's score."""
    assert layer.convolution
    kernel = tf.reshape(direction if layer.bias is None else direction[:-1], layer.weight.shape)
    change = tf.nn.conv2d(layer.inputs, kernel, [1, *layer.convolution.stride, 1], layer.convolution.padding)
    change = change if layer.bias is None else change + direction[-1]
    return tf.reduce_mean(tf.square(tf.reduce_sum(change * gradient, axis=[1, 2, 3])))
