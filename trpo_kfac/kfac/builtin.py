"""The default engine. The graph computes each batch's factors; they are averaged and inverted on the host.

There a result can be checked before it replaces anything, and Cholesky runs in float64.
"""

from typing import List, Mapping, Optional, Sequence

import numpy as np

from trpo_kfac.graph.backend import Tensor, tf
from trpo_kfac.graph.records import LayerRecord, OutputRecord
from trpo_kfac.graph.runtime import Feed, Runtime
from trpo_kfac.kfac.engine import Block, Engine
from trpo_kfac.kfac.factors import cholesky_inverse, condition_number, damped, split_damping
from trpo_kfac.optim.arithmetic import all_finite, tolerant


def second_moment(rows: Tensor) -> Tensor:
    """E[x x'] over the rows of [R, D]."""
    return tf.matmul(rows, rows, transpose_a=True) / tf.cast(tf.shape(rows)[0], tf.float32)


def input_rows(layer: LayerRecord, examples: Optional[int]) -> Tensor:
    """What the block's matrix multiplies [B * L, inputs]: the input or its patches, and a 1 for the bias."""
    rows = layer.inputs[:examples]
    if layer.convolution:
        size, stride, padding = layer.convolution
        patches = tf.extract_image_patches(rows, [1, *size, 1], [1, *stride, 1], [1, 1, 1, 1], padding)
        rows = tf.reshape(patches, [-1, int(patches.shape[-1])])
    return rows if layer.bias is None else tf.concat([rows, tf.ones([tf.shape(rows)[0], 1])], axis=1)


def _blend(old: np.ndarray, new: np.ndarray, decay: float) -> np.ndarray:
    """decay * old + (1 - decay) * new, written over `new`: a wide factor takes 60 MB."""
    new *= 1 - decay
    new += decay * old
    return new


class BuiltinEngine(Engine):
    def __init__(
        self,
        runtime: Runtime,
        layers: Sequence[LayerRecord],
        outputs: Sequence[OutputRecord],
        inputs: Mapping[str, Tensor],
        decay: float,
        patches: int,
    ) -> None:
        """A convolution's factors use the first examples of a batch, as many as give `patches` patches."""
        super().__init__(layers)
        self._decay = decay
        log_likelihood = tf.add_n([tf.reduce_sum(output.log_likelihood) for output in outputs])
        gradients = tf.gradients(log_likelihood, [layer.preactivation for layer in layers])
        factors = []
        self._blocks = []
        for layer, gradient in zip(layers, gradients):
            examples = -(-patches // layer.locations) if layer.convolution else None
            gradient_rows = tf.reshape(gradient[:examples], [-1, layer.block_shape[1]])
            factors += [second_moment(input_rows(layer, examples)), second_moment(gradient_rows)]
            zeros = [np.zeros((size, size), np.float32) for size in layer.block_shape]
            self._blocks.append(Block(np.zeros((), np.float32), *zeros, *zeros))
        self._batch_factors = runtime.function(inputs, factors)

    @tolerant
    def update_statistics(self, feed: Feed) -> bool:
        factors, decay = self._batch_factors(feed), self._decay
        if not all_finite(*(2 * factor.diagonal() for factor in factors)):  # the diagonal bounds every entry
            return False
        self._blocks = [
            block._replace(
                weight=np.array(decay * block.weight + (1 - decay), np.float32),
                input_sum=_blend(block.input_sum, inputs, decay),
                output_sum=_blend(block.output_sum, outputs, decay),
            )
            for block, inputs, outputs in zip(self._blocks, factors[::2], factors[1::2])
        ]
        return True

    @tolerant
    def invert(self, index: int, damping: float) -> Optional[float]:
        block = self._blocks[index]
        factors = block.input_sum / block.weight, block.output_sum / block.weight
        inverses, condition = [], 0.0
        for factor, share in zip(factors, split_damping(*factors, damping / self._locations[index])):
            matrix = damped(factor, share)
            inverse = cholesky_inverse(matrix)
            if inverse is None:
                return None
            inverses.append(inverse)
            condition = max(condition, condition_number(matrix, inverse))
        self._blocks[index] = block._replace(input_inverse=inverses[0], output_inverse=inverses[1])
        return condition

    def blocks(self) -> List[Block]:
        return list(self._blocks)

    def load_blocks(self, blocks: Sequence[Block]) -> None:
        self._blocks = list(blocks)
