"""Layer builders. Each returns its pre-activation, and records itself in the network for K-FAC."""

from typing import Optional, Sequence, Tuple, Union

import numpy as np

from trpo_kfac.graph.backend import Tensor, tf
from trpo_kfac.graph.initializers import Initializer, normalized_columns_initializer, ortho_init
from trpo_kfac.graph.network import Network
from trpo_kfac.graph.records import Convolution, FreeParameter, LayerRecord
from trpo_kfac.messages.errors import InputError


def linear(
    network: Network,
    inputs: Tensor,
    size: int,
    name: str,
    *,
    initializer: Optional[Initializer] = None,
    bias: bool = True,
    weight_decay: Optional[float] = None,
) -> Tensor:
    """[B, inputs] to [B, size]. No `weight_decay` means the network's."""
    _require_rank(inputs, 2, name, "[batch, features]. Pass it through flatten() first")
    shape = (int(inputs.shape[1]), size)
    weight = network.add_variable(name, "weight", shape, initializer or normalized_columns_initializer())
    offset = network.add_variable(name, "bias", (size,), _zeros) if bias else None
    outputs = tf.matmul(inputs, weight)
    outputs = outputs if offset is None else tf.nn.bias_add(outputs, offset)
    network.add_layer(LayerRecord(name, inputs, outputs, weight, offset), weight_decay)
    return outputs


def conv2d(
    network: Network,
    inputs: Tensor,
    filters: int,
    name: str,
    *,
    size: Union[int, Tuple[int, int]] = 3,
    stride: Union[int, Tuple[int, int]] = 1,
    padding: str = "SAME",
    initializer: Optional[Initializer] = None,
    bias: bool = True,
    weight_decay: Optional[float] = None,
) -> Tensor:
    """[B, H, W, C] to [B, H', W', filters]. `padding` is SAME or VALID."""
    _require_rank(inputs, 4, name, "[batch, height, width, channels]")
    geometry = Convolution(_pair(size), _pair(stride), padding)
    if padding == "VALID" and any(int(side) < kernel for side, kernel in zip(inputs.shape[1:3], geometry.size)):
        raise InputError(
            f"Layer '{name}' has a kernel of {geometry.size} and an input of {inputs.shape[1:3]}. "
            "The image is too small for this torso: enlarge it, or use the torso `small`."
        )
    shape = (*geometry.size, int(inputs.shape[3]), filters)
    weight = network.add_variable(name, "weight", shape, initializer or ortho_init())
    offset = network.add_variable(name, "bias", (filters,), _zeros) if bias else None
    outputs = tf.nn.conv2d(inputs, weight, [1, *geometry.stride, 1], padding)
    outputs = outputs if offset is None else tf.nn.bias_add(outputs, offset)
    network.add_layer(LayerRecord(name, inputs, outputs, weight, offset, geometry), weight_decay)
    return outputs


def flatten(inputs: Tensor) -> Tensor:
    """[B, ...] to [B, features]."""
    return tf.reshape(inputs, [-1, inputs.shape[1:].num_elements()])


def free_parameter(
    network: Network,
    initial: Sequence[float],
    name: str,
    *,
    fisher: float,
    bounds: Tuple[float, float] = (-np.inf, np.inf),
) -> Tensor:
    """A vector in no layer, with the Fisher matrix `fisher` * I. Every update keeps it within `bounds`."""
    variable = network.add_variable(name, "value", (len(initial),), lambda shape, rng: np.array(initial))
    network.free.append(FreeParameter(name, variable, fisher, bounds))
    return tf.convert_to_tensor(variable)


def _zeros(shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    return np.zeros(shape)


def _pair(value: Union[int, Tuple[int, int]]) -> Tuple[int, int]:
    return (value, value) if isinstance(value, int) else (value[0], value[1])


def _require_rank(inputs: Tensor, rank: int, name: str, wanted: str) -> None:
    if inputs.shape.ndims != rank or not inputs.shape[1:].is_fully_defined():
        raise InputError(f"Layer '{name}' got an input of shape {inputs.shape} and needs {wanted}.")
