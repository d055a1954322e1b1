"""Builds the policy and the value network from the config."""

from typing import Any, Dict, List, NamedTuple, Optional, Sequence

import numpy as np

from trpo_kfac.config.imports import import_object
from trpo_kfac.config.schema import Config, NetworkConfig
from trpo_kfac.envs.actions import ActionCodec
from trpo_kfac.envs.observations import ObservationCodec
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.graph.backend import Tensor, tf
from trpo_kfac.graph.initializers import normalized_columns_initializer, ortho_init, uniform_initializer
from trpo_kfac.graph.layers import Dense, flatten
from trpo_kfac.graph.network import Network
from trpo_kfac.graph.parameters import Parameters
from trpo_kfac.graph.runtime import Runtime, SequenceRuntime
from trpo_kfac.kfac.checks import require_blocks
from trpo_kfac.messages.errors import InputError, one_line
from trpo_kfac.nets.background import Background
from trpo_kfac.nets.distributions import Distribution, Gaussian, SquashedGaussian
from trpo_kfac.nets.heads import Head, policy_head, value_head
from trpo_kfac.nets.memories import Memory
from trpo_kfac.nets.model import Model
from trpo_kfac.nets.torsos import clear_cnn, impala_cnn, mlp, nature_cnn, pooled_cnn, small_cnn
from trpo_kfac.rollouts.inputs import input_width

SQUASHED_LOG_STD_BOUNDS = (-20.0, 2.0)  # as in softlearning
LEAST_SOFTPLUS_STD = 1e-5
TWINS = ("critic", "twin_critic")
_INITIALIZERS = {"columns": normalized_columns_initializer, "orthogonal": ortho_init, "uniform": uniform_initializer}
_CONVOLUTIONS: Dict[str, Any] = {
    "small": small_cnn,
    "nature": nature_cnn,
    "pooled": pooled_cnn,
    "impala": impala_cnn,
    "clear": clear_cnn,
}


class Models(NamedTuple):
    policy: Model
    critic: Model
    image: Optional[Tensor]  # in [0, 1], with its background
    sample_bounds: np.ndarray  # [2, A] for Box actions
    twins: Sequence[Model] = ()  # Q networks. With them, `critic` is their value at the policy's action.
    background: Optional[Background] = None

    @property
    def memories(self) -> List[Memory]:
        """A shared critic has the policy's, which counts once."""
        return list(dict.fromkeys(model.memory for model in (self.policy, self.critic) if model.memory))


def build_models(runtime: Runtime, config: Config, spaces: Spaces, rng: np.random.Generator) -> Models:
    """Call with the runtime's graph as the default. With a shared torso, both models have the same parameters."""
    if config.replays and spaces.action.kind != "Box":
        raise InputError(
            f"algo={config.algo} needs Box actions, and {config.env.id} has {spaces.action}. Use algo=acktr or ppo."
        )
    inputs = {"vector": tf.placeholder(tf.float32, [None, input_width(config.inputs, spaces)], "vector")}
    image, spec = None, ObservationCodec(spaces.observation).image
    if spec:
        inputs["image"] = tf.placeholder(spec.dtype, [None, *spec.shape], "image")
        image = tf.cast(inputs["image"], tf.float32) * (1 / spec.white)
    background = Background(runtime, spec) if spec and config.inputs.subtract_background else None
    models = _models(runtime, config, spaces, inputs, background(image) if background else image, rng)
    return models._replace(image=image, background=background)


def _models(
    runtime: Runtime,
    config: Config,
    spaces: Spaces,
    inputs: Dict[str, Tensor],
    image: Optional[Tensor],
    rng: np.random.Generator,
) -> Models:
    network = _network("policy", config.policy, config, rng)
    features = _features(network, config.policy, inputs["vector"], image)
    codec = ActionCodec(spaces.action, config.policy.rescale_actions)
    if config.replays:
        policy = _squashed_policy(runtime, config, network, features, inputs, codec)
        return _with_twins(runtime, config, policy, image, codec, rng)
    if spaces.action.categories:
        inputs["mask"] = tf.placeholder(tf.bool, [None, codec.feature_width], "mask")
    layer = _last_layer(network, config.policy, codec.feature_width, "output")
    heads = [policy_head(layer, spaces.action, config.policy.log_std, inputs.get("mask"))]
    if config.critic.shared:
        heads.append(value_head(_last_layer(network, config.critic, 1, "value")))
        policy, critic = _finish(runtime, network, config.policy, inputs, features, heads)
    else:
        (policy,) = _finish(runtime, network, config.policy, inputs, features, heads)
        critic = critic_model(runtime, config, "critic", _critic_inputs(config, policy), image, rng)
    return Models(policy, critic, image, codec.sample_bounds)


def over_sequences(models: Models, length: int) -> Models:
    """For training: those of the models that have a memory, unrolled over `length` steps. They take [S, L, ...]."""
    steps = models.critic.inputs["step"] if "step" in models.critic.inputs else tf.placeholder(tf.float32, [None])
    outputs = {memory: memory.unrolled(steps, length) for memory in models.memories}

    def unrolled(model: Model) -> Model:
        if not (model.memory and model.head):
            return model
        return model._replace(
            runtime=SequenceRuntime(model.runtime),
            inputs={**model.inputs, "step": steps},
            distribution=model.head(outputs[model.memory]),
            sequence_steps=length,
        )

    return models._replace(policy=unrolled(models.policy), critic=unrolled(models.critic))


def critic_model(
    runtime: Runtime,
    config: Config,
    name: str,
    inputs: Dict[str, Tensor],
    image: Optional[Tensor],
    rng: np.random.Generator,
) -> Model:
    """A value network, or with inputs["action"] a Q network."""
    network = _network(name, config.critic, config, rng)
    features = _features(network, config.critic, _critic_vector(config, inputs), image)
    head = value_head(_last_layer(network, config.critic, 1, "output"))
    return _finish(runtime, network, config.critic, inputs, features, [head])[0]


def joint_q(config: Config, twins: Sequence[Model]) -> Tensor:
    """[B, 1]: the one value that the twins stand for."""
    first, second = (twin.distribution.mode() for twin in twins)
    return tf.minimum(first, second) if config.sac.twins == "min" else 0.5 * (first + second)


def _squashed_policy(
    runtime: Runtime, config: Config, network: Network, features: Tensor, inputs: Dict[str, Tensor], codec: ActionCodec
) -> Model:
    """Its noise is zero unless it is fed, and its sample then is its mode."""
    mean, scale = tf.split(_last_layer(network, config.policy, 2 * len(codec.centre), "output")(features), 2, axis=1)
    if config.sac.std_form == "softplus":
        scale = tf.log(tf.nn.softplus(scale) + LEAST_SOFTPLUS_STD)
    log_std = tf.clip_by_value(scale + config.policy.log_std, *SQUASHED_LOG_STD_BOUNDS)
    distribution = SquashedGaussian(mean, log_std, codec.is_rescaled)
    return Model(runtime, Parameters(runtime, network), inputs, distribution, tf.zeros_like(mean))


def _with_twins(
    runtime: Runtime,
    config: Config,
    policy: Model,
    image: Optional[Tensor],
    codec: ActionCodec,
    rng: np.random.Generator,
) -> Models:
    """The twins' action is the policy's own unless it is fed. So one call of each network serves every purpose."""
    inputs = _critic_inputs(config, policy)
    action = tf.identity(policy.distribution.sample(policy.noise))
    twins = [critic_model(runtime, config, name, {**inputs, "action": action}, image, rng) for name in TWINS]
    values = Gaussian(joint_q(config, twins), tf.zeros([1]))
    critic = Model(runtime, twins[0].parameters, inputs, values, _noise(values))
    return Models(policy, critic, image, codec.sample_bounds, twins)


def _critic_inputs(config: Config, policy: Model) -> Dict[str, Tensor]:
    inputs = dict(policy.inputs)
    if config.critic.action_features:
        inputs["action_features"] = tf.placeholder(tf.float32, policy.distribution.features().shape, "action_features")
    if config.critic.step_feature:
        inputs["step"] = tf.placeholder(tf.float32, [None], "step")
    return inputs


def _critic_vector(config: Config, inputs: Dict[str, Tensor]) -> Tensor:
    columns: List[Tensor] = [inputs[name] for name in ("vector", "action_features", "action") if name in inputs]
    if config.critic.step_feature:
        columns.append(config.critic.step_feature * inputs["step"][:, None])
    if config.critic.constant_feature:
        columns.append(tf.ones([tf.shape(inputs["vector"])[0], 1]))
    return tf.concat([column for column in columns if column.shape.as_list()[1] != 0] or columns[:1], axis=1)


def _network(name: str, own: NetworkConfig, config: Config, rng: np.random.Generator) -> Network:
    limit = config.limits.network_gb
    return Network(name, rng, own.weight_decay, conv_weight_decay=own.conv_weight_decay, max_gigabytes=limit)


def _finish(
    runtime: Runtime,
    network: Network,
    config: NetworkConfig,
    inputs: Dict[str, Tensor],
    features: Tensor,
    heads: Sequence[Head],
) -> List[Model]:
    """Add any memory to the torso's features, and then the heads. A model for each head."""
    memory = Memory(network, config, features) if config.cell else None
    if memory:
        inputs, features = {**inputs, **memory.inputs}, memory.outputs
    distributions = [head(features) for head in heads]
    parameters = Parameters(runtime, network)
    return [
        Model(runtime, parameters, inputs, distribution, _noise(distribution), head, memory)
        for distribution, head in zip(distributions, heads)
    ]


def _noise(distribution: Distribution) -> Tensor:
    return tf.placeholder(tf.float32, [None, distribution.noise_width], "noise")


def _last_layer(network: Network, config: NetworkConfig, size: int, name: str) -> Dense:
    return Dense(network, size, name, initializer=_INITIALIZERS[config.output_init or config.init](config.output_scale))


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
