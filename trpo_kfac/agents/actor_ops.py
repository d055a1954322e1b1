"""What the actor does in NumPy, as ops for an exported graph. Every export is checked against the actor itself."""

from typing import Dict, List, Optional, Tuple

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.envs.spaces import Space
from trpo_kfac.envs.spaces.images import standard_shape
from trpo_kfac.envs.spaces.nesting import places
from trpo_kfac.graph import Tensor, tf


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
    inputs = {agent.sensors.image: tf.concat(images, axis=3)} if images else {}
    if columns:
        normalizer = agent.observations
        dtype = "float32" if all(column.dtype == tf.float32 for column in columns) else "float64"
        centred = tf.concat([tf.cast(column, dtype) for column in columns], axis=1) - normalizer.shift.astype(dtype)
        scaled = tf.cast(centred, tf.float32) * np.float32(normalizer.scale)
        clip = np.float32(np.minimum(normalizer.clip, 3e38))
        inputs[agent.policy.inputs["vector"]] = tf.minimum(tf.maximum(scaled, -clip), clip)
    return inputs


def memory_widths(agent: Agent) -> Dict[str, int]:
    """The parts of an export's one `memory`, in order: all that the actor keeps of an episode."""
    widths = {
        "previous": int(agent.policy.inputs["vector"].shape[1]) - len(agent.observations.shift),
        "step": int("step" in agent.critic.inputs),
        **{name: int(state.shape[1]) for name, state in agent.next_memory.items()},
    }
    return {name: width for name, width in widths.items() if width}


def with_memory(agent: Agent, inputs: Dict[Tensor, Tensor], memory: Tensor) -> Dict[Tensor, Tensor]:
    own, widths = agent.critic.inputs, memory_widths(agent)
    inputs = dict(inputs)
    for name, part in zip(widths, tf.split(memory, list(widths.values()), axis=1)):
        if name == "previous":
            vector = inputs.get(own["vector"])
            inputs[own["vector"]] = part if vector is None else tf.concat([vector, part], axis=1)
        else:
            inputs[own[name]] = part[:, 0] if name == "step" else part
    return inputs


def next_memory(agent: Agent, inputs: Dict[Tensor, Tensor], outputs: Dict[str, Tensor]) -> Tensor:
    """As `Actor.act` leaves it, after playing outputs["mode"]."""
    own, config = agent.critic.inputs, agent.config.inputs
    past = len(agent.observations.shift) * config.past_observations
    parts = [inputs[own["vector"]][:, :past]] if past else []
    for group, mode in _by_group(agent.spaces.action, outputs["mode"]) if config.previous_action else ():
        parts += [tf.one_hot(mode[:, index], count) for index, count in enumerate(group.categories)] or [mode]
    if "step" in own:
        parts.append(inputs[own["step"]][:, None] + 1)
    return tf.concat([*parts, *(outputs[name] for name in agent.next_memory)], axis=1)


def allowed_actions(agent: Agent, mask: Optional[Tensor], any_input: Tensor) -> Dict[Tensor, Tensor]:
    """The policy's mask input, if it has one. With no `mask` of 0 and 1, everything is allowed."""
    if "mask" not in agent.policy.inputs:
        return {}
    width = sum(agent.spaces.action.categories)
    mask = tf.ones([tf.shape(any_input)[0], width]) if mask is None else tf.cast(mask, tf.float32)
    return {agent.policy.inputs["mask"]: tf.reshape(mask, [-1, width]) > 0}


def env_actions(agent: Agent, mode: Tensor) -> List[Tensor]:
    """As `ActionCodec.to_env`, for each leaf of the action."""
    space, codec = agent.spaces.action, agent.actions
    actions = []
    for _, leaf, columns in places(space):
        own = mode[:, columns] if space.parts else mode
        if leaf.kind == "Box":
            dtype = "float32" if np.can_cast(leaf.dtype, np.float32) else "float64"
            low, high = (np.clip(bound, -3.4e38, 3.4e38).astype(dtype) for bound in (leaf.low, leaf.high))
            own = codec.centre[columns].astype(dtype) + codec.radius[columns].astype(dtype) * tf.cast(own, dtype)
            own = tf.minimum(tf.maximum(own, low), high)
            own = own if leaf.dtype.startswith("float") else tf.round(own)
        elif leaf.categories:
            own = tf.cast(own, tf.int32) + np.int32(leaf.start)
        actions.append(tf.reshape(tf.cast(own, leaf.dtype), [-1, *leaf.shape]))
    return actions


def _by_group(action: Space, samples: Tensor) -> List[Tuple[Space, Tensor]]:
    parts = tf.split(samples, [group.size for group in action.groups], axis=1)
    return [(group, tf.cast(part, tf.int32) if group.categories else part) for group, part in zip(action.groups, parts)]
