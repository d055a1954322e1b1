"""The graph's part of K-FAC: what one batch of B examples says about each layer's block.

A row is one use of a layer's weights: one example, or one time step, set member or image location of it.
With a the row's input and g the gradient at its output, the layer's gradient is the sum of a g' over the rows.
The gradients are those of the log-likelihood of targets drawn from the model itself, which gives the true Fisher.
"""

import math
from typing import Dict, List, NamedTuple, Optional, Sequence

from trpo_kfac.graph import Conv2D, MatrixLayer, SmallLayer, Tensor, tf
from trpo_kfac.graph.layer_types import Layer
from trpo_kfac.graph.records import OutputRecord
from trpo_kfac.kfac.factors import diagonal_sides
from trpo_kfac.messages import InputError


class Use(NamedTuple):
    """A call of a layer that the outputs depend on. Other calls don't count."""

    inputs: Tensor
    gradient: Tensor  # at the call's outputs


class Backward(NamedTuple):
    """One backward pass from the sampled targets."""

    log_likelihood: Tensor  # summed over the batch
    examples: Tensor  # B, as a float
    uses: Dict[str, List[Use]]  # by layer


def backward_pass(layers: Sequence[Layer], outputs: Sequence[OutputRecord]) -> Backward:
    """The gradient of the outputs' log-likelihood at each call of each layer."""
    log_likelihood = tf.add_n([tf.reduce_sum(output.log_likelihood) for output in outputs])
    gradients = iter(tf.gradients(log_likelihood, [call.outputs for layer in layers for call in layer.calls]))
    uses = {}
    for layer in layers:
        pairs = [(call.inputs, next(gradients)) for call in layer.calls]
        uses[layer.name] = [Use(inputs, tf.convert_to_tensor(each)) for inputs, each in pairs if each is not None]
        if not uses[layer.name]:
            raise InputError(f"Layer '{layer.name}' gets no gradient from the outputs. Use or remove it.")
    return Backward(log_likelihood, _length(outputs[0].log_likelihood), uses)


def batch_statistics(layer: Layer, backward: Backward, patches: int) -> List[Tensor]:
    """The matrices that the layer's block averages. A convolution uses about `patches` rows of each call."""
    if isinstance(layer, MatrixLayer):
        return kronecker_factors(layer, backward, patches)
    assert isinstance(layer, SmallLayer)
    return [_outer_sum(example_gradients(layer, backward.uses[layer.name])) / backward.examples]


def kronecker_factors(layer: MatrixLayer, backward: Backward, patches: int) -> List[Tensor]:
    """A and G such that the layer's block is about L * kron(A, G), where L is `locations(layer)`.

    A is the mean of a a' over the rows. G is the mean of g g', times `repeats`. The rows count as independent,
    which is the "expand" approximation of Eschenhagen et al. 2023. A very wide G is given as its diagonal.
    A recurrent cell's steps are correlated, so its block underrates a step's KL, and ACKTR backtracks more often.
    """
    uses = backward.uses[layer.name]
    images = math.ceil(patches / locations(layer)) if isinstance(layer, Conv2D) else None
    inputs, gradients = input_rows(layer, uses, images), gradient_rows(layer, uses, images)
    rows = _length(gradients)
    is_diagonal = diagonal_sides(layer.block_shape[1])
    products = tf.reduce_sum(tf.square(gradients), axis=0) if is_diagonal else _outer_sum(gradients)
    return [_outer_sum(inputs) / rows, products / (rows / repeats(layer, backward))]


def locations(layer: Layer) -> int:
    """The positions in a convolution's output, and 1 for other layers. It stands outside G, as in the papers."""
    return layer.calls[0].outputs.shape[1:3].num_elements() if isinstance(layer, Conv2D) else 1


def repeats(layer: MatrixLayer, backward: Backward) -> Tensor:
    """The rows for each example and location. It is 1 for a layer that is applied once to each example."""
    numbers = tf.add_n([tf.size(use.gradient) for use in backward.uses[layer.name]])
    return tf.cast(numbers // layer.block_shape[1], tf.float32) / (backward.examples * locations(layer))


def input_rows(layer: MatrixLayer, uses: Sequence[Use], first: Optional[int] = None) -> Tensor:
    """[R, inputs] from the `first` entries of each call, with a column of ones for the bias."""
    has_bias = "bias" in layer.variables
    rows = _stacked([layer.rows(_head(use.inputs, first)) for use in uses], layer.block_shape[0] - has_bias)
    return tf.concat([rows, tf.ones([tf.shape(rows)[0], 1])], axis=1) if has_bias else rows


def gradient_rows(layer: MatrixLayer, uses: Sequence[Use], first: Optional[int] = None) -> Tensor:
    """[R, outputs], to go with `input_rows`."""
    return _stacked([_head(use.gradient, first) for use in uses], layer.block_shape[1])


def example_gradients(layer: SmallLayer, uses: Sequence[Use]) -> Tensor:
    """[R, P]: the layer's gradient for each entry along the first axis of each call."""
    by_use = []
    for use in uses:
        by_role = layer.variable_gradients(use.inputs, use.gradient)
        for role in layer.variables:
            if role not in by_role or by_role[role].shape.ndims in (0, 1):
                raise InputError(
                    f"Layer '{layer.name}' must give the gradient of '{role}' in `variable_gradients` as "
                    "[batch, ..., its size], not summed over the batch."
                )
        shapes = [(by_role[role], variable.shape.num_elements()) for role, variable in layer.variables.items()]
        parts = [tf.reshape(part, [tf.shape(use.gradient)[0], -1, size]) for part, size in shapes]
        by_use.append(tf.concat([tf.reduce_sum(part, axis=1) for part in parts], axis=1))
    return tf.concat(by_use, axis=0)


def _head(tensor: Tensor, first: Optional[int]) -> Tensor:
    return tensor if first is None else tensor[:first]


def _stacked(tensors: Sequence[Tensor], width: int) -> Tensor:
    return tf.concat([tf.reshape(tensor, [-1, width]) for tensor in tensors], axis=0)


def _outer_sum(rows: Tensor) -> Tensor:
    return tf.matmul(rows, rows, transpose_a=True)


def _length(tensor: Tensor) -> Tensor:
    return tf.cast(tf.shape(tensor)[0], tf.float32)
