"""What the paper's critic sees besides the observation: the policy's outputs, the step's index, and a constant."""

from typing import Dict, List

from trpo_kfac.config.schema import CriticConfig
from trpo_kfac.graph import Tensor, tf
from trpo_kfac.nets.model import Model


def critic_inputs(config: CriticConfig, policy: Model) -> Dict[str, Tensor]:
    inputs = dict(policy.inputs)
    if config.action_features:
        inputs["action_features"] = tf.placeholder(tf.float32, policy.distribution.features().shape, "action_features")
    if config.step_feature:
        inputs["step"] = tf.placeholder(tf.float32, [None], "step")
    return inputs


def critic_vector(config: CriticConfig, inputs: Dict[str, Tensor]) -> Tensor:
    """The inputs side by side [B, width]. A Q network's include its "action"."""
    columns: List[Tensor] = [inputs[name] for name in ("vector", "action_features", "action") if name in inputs]
    if config.step_feature:
        columns.append(config.step_feature * inputs["step"][:, None])
    if config.constant_feature:
        columns.append(tf.ones([tf.shape(inputs["vector"])[0], 1]))
    return tf.concat([column for column in columns if column.shape.as_list()[1] != 0] or columns[:1], axis=1)
