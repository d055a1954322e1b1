"""KNAC's networks: a tanh-squashed Gaussian or a categorical policy, and twin Q networks."""

import math
from typing import Dict

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.on_policy.paper.critic_inputs import critic_inputs, critic_vector
from trpo_kfac.config import Config
from trpo_kfac.envs.spaces import ActionCodec, Spaces
from trpo_kfac.graph import Tensor, tf
from trpo_kfac.messages import InputError
from trpo_kfac.nets.building import TWINS, ModelBuilder, Models, Sensors, noise_placeholder, value_model
from trpo_kfac.nets.distributions import Gaussian, SquashedGaussian
from trpo_kfac.nets.model import Model, policy_head

LOG_STD_CENTRE, LOG_STD_RADIUS = -2.0, 3.0


def build_models(config: Config, spaces: Spaces, sensors: Sensors, rng: np.random.Generator) -> Models:
    """The agent's value is the twins' mean: at the mode of a Box policy, or averaged over a categorical one."""
    _require_spaces(config, spaces, sensors)
    inputs = dict(sensors.inputs)
    if spaces.action.categories:
        inputs["mask"] = tf.placeholder(tf.bool, [None, *spaces.action.categories], "mask")
    policy = _policy_model(config, spaces, sensors._replace(inputs=inputs), rng)
    inputs = critic_inputs(config.critic, policy)
    if spaces.action.categories:
        chosen = {**inputs, "action": tf.placeholder(tf.int32, [None, 1], "action")}
        twins = [_discrete_q_model(name, config, sensors, chosen, rng) for name in TWINS]
        probabilities = policy.distribution.features()
        first, second = (tf.reduce_sum(probabilities * all_q_values(twin), axis=1, keepdims=True) for twin in twins)
    else:
        chosen = {**inputs, "action": tf.identity(policy.distribution.mode())}  # unless it is fed
        vector = critic_vector(config.critic, chosen)
        twins = [value_model(name, config, sensors, chosen, vector, rng) for name in TWINS]
        first, second = (twin.distribution.mode() for twin in twins)
    values = Gaussian(0.5 * (first + second), tf.zeros([1]))
    critic = Model(sensors.runtime, twins[0].parameters, inputs, values, noise_placeholder(values))
    return Models(sensors, policy, critic, twins)


def _policy_model(config: Config, spaces: Spaces, sensors: Sensors, rng: np.random.Generator) -> Model:
    """For Discrete actions, `sensors.inputs` has the mask too."""
    codec, inputs = ActionCodec(spaces.action, config.policy.rescale_actions), sensors.inputs
    builder = ModelBuilder("policy", config.policy, config, sensors, inputs["vector"], rng)
    if spaces.action.categories:
        head = policy_head(builder.last_layer(codec.feature_width), spaces.action, 0.0, inputs["mask"])
        return builder.finish(inputs, [head])[0]
    layer = builder.last_layer(2 * codec.feature_width)
    offset = math.atanh((config.policy.log_std - LOG_STD_CENTRE) / LOG_STD_RADIUS)

    def squashed(features: Tensor) -> SquashedGaussian:
        mean, spread = tf.split(layer(features), 2, axis=1)
        return SquashedGaussian(mean, LOG_STD_CENTRE + LOG_STD_RADIUS * tf.tanh(spread + offset), codec.is_rescaled)

    return builder.finish(inputs, [squashed])[0]


def another_policy(agent: Agent, rng: np.random.Generator) -> Model:
    """It has the inputs and the shape of the agent's policy, and weights of its own."""
    return _policy_model(agent.config, agent.spaces, agent.sensors._replace(inputs=agent.policy.inputs), rng)


def all_q_values(twin: Model) -> Tensor:
    """[B, actions], for Discrete actions."""
    return twin.parameters.network.layers[-1].calls[0].outputs


def _discrete_q_model(
    name: str, config: Config, sensors: Sensors, inputs: Dict[str, Tensor], rng: np.random.Generator
) -> Model:
    """It has an output for each action, and predicts that of inputs["action"]."""
    seen, count = {key: each for key, each in inputs.items() if key != "action"}, int(inputs["mask"].shape[1])
    builder = ModelBuilder(name, config.critic, config, sensors, critic_vector(config.critic, seen), rng)
    layer, chosen = builder.last_layer(count), tf.one_hot(inputs["action"][:, 0], count)

    def head(features: Tensor) -> Gaussian:
        return Gaussian(tf.reduce_sum(layer(features) * chosen, axis=1, keepdims=True), tf.zeros([1]))

    return builder.finish(inputs, [head])[0]


def _require_spaces(config: Config, spaces: Spaces, sensors: Sensors) -> None:
    if not (spaces.action.is_continuous or spaces.action.kind == "Discrete"):
        raise InputError(
            f"algo=knac needs Box or Discrete actions, and {config.env.id} has {spaces.action}. Use algo=acktr or ppo."
        )
    if sensors.image is not None:
        raise InputError(
            f"algo=knac learns from states, and the observation of {config.env.id} is read as an image. "
            "Use algo=acktr, or read a small array as numbers with env.image.layout=flat."
        )
    if spaces.action.is_continuous and abs(config.policy.log_std - LOG_STD_CENTRE) >= LOG_STD_RADIUS:
        raise InputError("KNAC's log standard deviation stays between -5 and 1. Set policy.log_std within those.")
