"""Builds the policy and the value network from the config."""

from typing import Any, Dict, NamedTuple, Optional

import numpy as np

from trpo_kfac.config.imports import import_object
from trpo_kfac.config.schema import Config, NetworkConfig
from trpo_kfac.envs.actions import ActionCodec
from trpo_kfac.envs.observations import ObservationCodec
from trpo_kfac.envs.spaces import Space, Spaces
from trpo_kfac.graph.backend import Tensor, tf
from trpo_kfac.graph.cells import LSTM
from trpo_kfac.graph.initializers import normalized_columns_initializer, ortho_init, uniform_initializer
from trpo_kfac.graph.layers import flatten, free_parameter, linear
from trpo_kfac.graph.network import Network
from trpo_kfac.graph.parameters import Parameters
from trpo_kfac.graph.runtime import Runtime
from trpo_kfac.kfac.checks import require_blocks
from trpo_kfac.messages.errors import InputError, one_line
from trpo_kfac.nets.distributions import Bernoulli, Categorical, Distribution, Gaussian
from trpo_kfac.nets.model import Model
from trpo_kfac.nets.torsos import clear_cnn, impala_cnn, mlp, nature_cnn, small_cnn
from trpo_kfac.rollouts.inputs import input_width

LOG_STD_BOUNDS = (-7.0, 2.0)  # a std from 0.001 to 7 half-ranges: float32 likelihoods stay accurate
LOG_STD_FISHER = 2.0
_INITIALIZERS = {"columns": normalized_columns_initializer, "orthogonal": ortho_init, "uniform": uniform_initializer}
_CONVOLUTIONS: Dict[str, Any] = {"small": small_cnn, "nature": nature_cnn, "impala": impala_cnn, "clear": clear_cnn}


class Models(NamedTuple):
    policy: Model
    critic: Model
    image: Optional[Tensor]  # as the networks see it, in [0, 1]
    memory: Dict[str, Tensor]  # an LSTM's next state, under the name of the input that takes it
    sample_bounds: np.ndarray  # [2, A] for Box actions


def build_models(runtime: Runtime, config: Config, spaces: Spaces, rng: np.random.Generator) -> Models:
    """Call with the runtime's graph as the default. With a shared torso, both models have the same parameters."""
    inputs = {"vector": tf.placeholder(tf.float32, [None, input_width(config.inputs, spaces)], "vector")}
    image, spec = None, ObservationCodec(spaces.observation).image
    if spec:
        inputs["image"] = tf.placeholder(spec.dtype, [None, *spec.shape], "image")
        image = tf.cast(inputs["image"], tf.float32) * (1 / spec.white)

    network = _network("policy", config.policy, config, rng)
    memory: Dict[str, Tensor] = {}
    features = _features(network, config.policy, inputs["vector"], image)
    features = _recur(network, config.policy, features, inputs, memory)
    outputs = _head(network, config.policy, features, sum(spaces.action.categories) or spaces.action.size, "output")
    distribution = _distribution(network, outputs, spaces.action, config.policy.log_std)
    bounds = ActionCodec(spaces.action, config.policy.rescale_actions).sample_bounds
    if config.critic.shared:
        values = Gaussian(_head(network, config.critic, features, 1, "value"), tf.zeros([1]))
        parameters = Parameters(runtime, network)
        policy, critic = (_model(runtime, parameters, inputs, each) for each in (distribution, values))
        return Models(policy, critic, image, memory, bounds)
    policy = _model(runtime, Parameters(runtime, network), inputs, distribution)

    columns, inputs = [inputs["vector"]], dict(inputs)
    if config.critic.action_features:
        inputs["action_features"] = tf.placeholder(tf.float32, distribution.features().shape, "action_features")
        columns.append(inputs["action_features"])
    if config.critic.step_feature:
        inputs["step"] = tf.placeholder(tf.float32, [None], "step")
        columns.append(config.critic.step_feature * inputs["step"][:, None])
    if config.critic.constant_feature:
        columns.append(tf.ones([tf.shape(inputs["vector"])[0], 1]))
    network = _network("critic", config.critic, config, rng)
    features = _features(network, config.critic, tf.concat(columns, axis=1), image)
    features = _recur(network, config.critic, features, inputs, memory)
    values = Gaussian(_head(network, config.critic, features, 1, "output"), tf.zeros([1]))
    return Models(policy, _model(runtime, Parameters(runtime, network), inputs, values), image, memory, bounds)


def _network(name: str, own: NetworkConfig, config: Config, rng: np.random.Generator) -> Network:
    limit = config.limits.network_gb
    return Network(name, rng, own.weight_decay, conv_weight_decay=own.conv_weight_decay, max_gigabytes=limit)


def _model(runtime: Runtime, parameters: Parameters, inputs: Dict[str, Tensor], distribution: Distribution) -> Model:
    noise = tf.placeholder(tf.float32, [None, distribution.noise_width], "noise")
    return Model(runtime, parameters, inputs, distribution, noise)


def _distribution(network: Network, outputs: Tensor, action: Space, log_std: float) -> Distribution:
    if action.kind == "Box":
        initial = [log_std] * action.size
        return Gaussian(
            outputs, free_parameter(network, initial, "log_std", fisher=LOG_STD_FISHER, bounds=LOG_STD_BOUNDS)
        )
    return Categorical(outputs, action.categories) if action.categories else Bernoulli(outputs)


def _head(network: Network, config: NetworkConfig, features: Tensor, size: int, name: str) -> Tensor:
    initializer = _INITIALIZERS[config.output_init or config.init](config.output_scale)
    return linear(network, features, size, name, initializer=initializer)


def _features(network: Network, config: NetworkConfig, vector: Tensor, image: Optional[Tensor]) -> Tensor:
    """The vector joins the image's features below the dense layers."""
    has_vector = int(vector.shape[1]) > 0
    if ":" in config.torso:
        both = {"vector": vector} if image is not None and has_vector else {}
        return _own_torso(network, config, vector if image is None else image, both)
    activation, initializer = getattr(tf.nn, config.activation), _INITIALIZERS[config.init](config.init_scale)
    if config.torso in _CONVOLUTIONS:
        if image is None:
            raise InputError(f"{network.name}.torso={config.torso} needs images. Set env.pixels=true, or use mlp.")
        filters = {"filters": config.filters} if config.filters else {}
        image = _CONVOLUTIONS[config.torso](network, image, activation=activation, initializer=initializer, **filters)
    parts = ([] if image is None else [flatten(image)]) + [vector] * has_vector
    return mlp(network, tf.concat(parts, axis=1), config.hidden, activation, initializer)


def _recur(
    network: Network, config: NetworkConfig, features: Tensor, inputs: Dict[str, Tensor], memory: Dict[str, Tensor]
) -> Tensor:
    """For the torso `lstm`, add a cell as wide as the features, and enter its state in `inputs` and `memory`."""
    if config.torso == "lstm":
        name, cell = f"{network.name}_memory", LSTM(network, int(features.shape[1]), "lstm")
        inputs[name] = tf.placeholder(tf.float32, [None, cell.memory_width], name)
        features, memory[name] = cell(features, inputs[name])
    return features


def _own_torso(network: Network, config: NetworkConfig, inputs: Tensor, more: Dict[str, Tensor]) -> Tensor:
    torso, earlier = import_object(config.torso), len(tf.trainable_variables())
    try:
        features = tf.convert_to_tensor(torso(network, inputs, **more, **config.torso_kwargs))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The torso '{config.torso}' failed with {one_line(error)}. "
            f"It is called as torso(network, inputs, **{network.name}.torso_kwargs) and returns [batch, features]."
        ) from error
    if features.shape.ndims != 2 or not features.shape[1:].is_fully_defined():
        raise InputError(
            f"The torso '{config.torso}' returned the shape {features.shape}, and must return [batch, features]. "
            "Pass its result through flatten()."
        )
    require_blocks(network, tf.trainable_variables()[earlier:], f"the torso '{config.torso}'")
    for layer in network.layers:
        if all(each is None for each in tf.gradients(features, [call.outputs for call in layer.calls])):
            raise InputError(f"Layer '{layer.name}' of the torso '{config.torso}' gets no gradient. Use or remove it.")
    return features
