"""What the actor does in NumPy, as ops for an exported graph. Every export is checked against the actor itself."""

from typing import Dict, List, Tuple

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.envs.images import standard_shape
from trpo_kfac.envs.spaces import Space
from trpo_kfac.graph.backend import Tensor, tf


def network_inputs(agent: Agent, leaves: List[Tuple[Space, Tensor]]) -> Dict[Tensor, Tensor]:
    """From the observation's raw parts, as `Actor.inputs`. The keys are the agent's own input tensors."""
    columns, images = [], []
    for leaf, tensor in leaves:
        if leaf.layout:
            moved = tf.transpose(
                tf.cast(tensor, tf.float32), [0, *(1 + leaf.layout.index(a) for a in "HWSC" if a in leaf.layout)]
            )
            images.append(tf.reshape(moved, [-1, *standard_shape(leaf.shape, leaf.layout)]) * (1 / leaf.white))
        elif leaf.categories:
            indices = tf.reshape(tensor, [-1, leaf.size]) - np.int64(leaf.start)
            columns += [tf.one_hot(indices[:, index], count) for index, count in enumerate(leaf.categories)]
        else:
            columns.append(tf.reshape(tensor, [-1, leaf.size]))
    inputs = {agent.models.image: tf.concat(images, axis=3)} if images else {}
    if columns:
        normalizer = agent.observations
        scaled = (tf.concat(columns, axis=1) - np.float32(normalizer.shift)) * np.float32(normalizer.scale)
        clip = np.float32(np.minimum(normalizer.clip, 3e38))
        inputs[agent.policy.inputs["vector"]] = tf.minimum(tf.maximum(scaled, -clip), clip)
    return inputs


def env_actions(agent: Agent, mode: Tensor) -> Tensor:
    """As `ActionCodec.to_env`."""
    space, codec = agent.spaces.action, agent.actions
    if space.kind == "Box":
        low, high = (np.float32(np.clip(bound, -3e38, 3e38)) for bound in (space.low, space.high))
        mode = tf.minimum(tf.maximum(np.float32(codec.centre) + np.float32(codec.radius) * mode, low), high)
        mode = mode if space.dtype.startswith("float") else tf.round(mode)
    elif space.categories:
        mode += np.int32(space.start)
    return tf.reshape(tf.cast(mode, space.dtype), [-1, *space.shape])
