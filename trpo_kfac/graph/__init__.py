"""Layers and graphs. Importing this package imports TensorFlow; `tf` is its graph-mode API on either stack."""

from trpo_kfac.graph.backend import Tensor, tf
from trpo_kfac.graph.cells import GRU, LSTM
from trpo_kfac.graph.initializers import constant_initializer, normalized_columns_initializer, ortho_init
from trpo_kfac.graph.layer_types import MatrixLayer, SmallLayer
from trpo_kfac.graph.layers import Conv2D, Dense, LayerNorm, conv2d, flatten, free_parameter, linear
from trpo_kfac.graph.network import Network
from trpo_kfac.graph.parameters import Parameters, flat_concat, flat_gradient
from trpo_kfac.graph.registering import register_conv2d, register_dense
from trpo_kfac.graph.runtime import Runtime

__all__ = [
    "GRU",
    "LSTM",
    "Conv2D",
    "Dense",
    "LayerNorm",
    "MatrixLayer",
    "Network",
    "Parameters",
    "Runtime",
    "SmallLayer",
    "Tensor",
    "constant_initializer",
    "conv2d",
    "flat_concat",
    "flat_gradient",
    "flatten",
    "free_parameter",
    "linear",
    "normalized_columns_initializer",
    "ortho_init",
    "register_conv2d",
    "register_dense",
    "tf",
]
