"""A policy as one frozen graph, from raw observations to actions that are ready for the env."""

import re
from typing import Any, Dict, List, NamedTuple, Tuple

import numpy as np

from trpo_kfac.agents.actor_ops import env_actions, network_inputs
from trpo_kfac.agents.agent import Agent
from trpo_kfac.envs.spaces import Space
from trpo_kfac.graph.backend import Tensor, tf
from trpo_kfac.messages.errors import InputError


class Frozen(NamedTuple):
    graph_def: Any
    inputs: List[str]  # op names, one for each leaf of the observation
    outputs: List[str]


def freeze(agent: Agent) -> Frozen:
    """Outputs: `action` (deterministic), `mean` and `log_std` or `logits`, and `value` in the env's reward units."""
    with tf.Graph().as_default() as graph:
        leaves = list(agent.spaces.observation.leaves())
        names = _input_names([path for path, _ in leaves])
        raw = [tf.placeholder(input_dtype(leaf), [None, *leaf.shape], name) for name, (_, leaf) in zip(names, leaves)]
        outputs = networks(agent, network_inputs(agent, [(leaf, tensor) for (_, leaf), tensor in zip(leaves, raw)]))
        outputs["action"] = env_actions(agent, outputs.pop("mode"))
        return finish(graph, names, outputs)


def networks(agent: Agent, inputs: Dict[Tensor, Tensor]) -> Dict[str, Tensor]:
    """Copy the networks into the default graph, with constant weights and with `inputs` in place of their own."""
    if agent.remembers:
        raise InputError(
            "This policy remembers its episode (an LSTM, previous inputs or the step's index), and an exported graph "
            "has no state. Use it through trpo_kfac.load."
        )
    if agent.config.critic.action_features:
        features = _copy(agent, {"features": agent.action_features}, inputs, "features")["features"]
        inputs = {**inputs, agent.critic.inputs["action_features"]: features}
    outputs = _copy(agent, agent.outputs, inputs, "network")
    outputs["value"] *= np.float32(agent.rewards.scale)
    return {name: tensor for name, tensor in outputs.items() if name != "value" or agent.has_values}


def _copy(agent: Agent, outputs: Dict[str, Tensor], inputs: Dict[Tensor, Tensor], scope: str) -> Dict[str, Tensor]:
    graph_def = agent.runtime.freeze(list(outputs.values()))
    present = {node.name for node in graph_def.node}
    mapping = {theirs.name: ours for theirs, ours in inputs.items() if theirs.op.name in present}
    return dict(zip(outputs, tf.import_graph_def(graph_def, mapping, [each.name for each in outputs.values()], scope)))


def finish(graph: Any, inputs: List[str], outputs: Dict[str, Tensor]) -> Frozen:
    for name, tensor in outputs.items():
        tf.identity(tensor, name)
    return Frozen(tf.graph_util.extract_sub_graph(graph.as_graph_def(), [*inputs, *outputs]), inputs, list(outputs))


def input_dtype(leaf: Space) -> str:
    if leaf.categories:
        return "int64"
    return "uint8" if leaf.layout and leaf.dtype == "uint8" else "float32"


def _input_names(paths: List[Tuple[Any, ...]]) -> List[str]:
    names = ["_".join(["observation", *(re.sub(r"[^A-Za-z0-9_]", "_", str(key)) for key in path)]) for path in paths]
    return names if len(set(names)) == len(names) else [f"{name}_{index}" for index, name in enumerate(names)]
