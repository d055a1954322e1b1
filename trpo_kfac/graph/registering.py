"""Tells a network of layers that other code has built, such as Keras, so that K-FAC can train them.

Register a layer again, under the same name, for each further use of its weights.
"""

from typing import Optional

from trpo_kfac.graph.backend import Tensor, Variable, tf
from trpo_kfac.graph.layer_types import MatrixLayer
from trpo_kfac.graph.layers import Conv2D, Dense, Pair
from trpo_kfac.graph.network import Network
from trpo_kfac.graph.records import Call
from trpo_kfac.messages import InputError


def register_dense(
    network: Network, name: str, inputs: Tensor, outputs: Tensor, weight: Variable, bias: Optional[Variable] = None
) -> None:
    """`outputs` is inputs @ weight + bias, before any activation."""
    _register(Dense(network, int(weight.shape[-1]), name), Call(inputs, outputs), weight, bias)


def register_conv2d(
    network: Network,
    name: str,
    inputs: Tensor,
    outputs: Tensor,
    weight: Variable,
    bias: Optional[Variable] = None,
    *,
    stride: Pair = 1,
    padding: str = "SAME",
) -> None:
    """`outputs` is the convolution of the NHWC `inputs`, plus the bias, before any activation."""
    height, width, _, filters = weight.shape.as_list()
    layer = Conv2D(network, filters, name, size=(height, width), stride=stride, padding=padding.upper())
    _register(layer, Call(inputs, outputs), weight, bias)


def _register(new: MatrixLayer, call: Call, weight: Variable, bias: Optional[Variable]) -> None:
    network = new.network
    if weight.dtype.base_dtype != tf.float32:
        raise InputError(f"Layer '{new.name}' has weights of {weight.dtype.base_dtype.name}. Make them float32.")
    layer = next((each for each in network.layers if each.variables.get("weight") is weight), None)
    if layer is None:
        network.require_new_name(new.name)
        layer = new
        layer.variables = {"weight": weight} if bias is None else {"weight": weight, "bias": bias}
        network.add_layer(layer, network.conv_weight_decay if isinstance(layer, Conv2D) else None)
    layer.calls.append(call)
