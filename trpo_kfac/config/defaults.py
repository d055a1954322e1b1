"""Defaults that follow from other settings. They lie over the schema's and under everything the user gives."""

from typing import Any, Dict, List, Sequence, Tuple

from trpo_kfac.config.fields import keys_of
from trpo_kfac.config.schema import Config

Values = Dict[str, Any]

_ACKTR = {"policy.hidden": [128, 128], "critic.hidden": [128, 128], "policy.log_std": -0.8, "policy.bound_penalty": 0.1}
_FIRST_ORDER_CRITIC = {"critic.learning_rate": 1e-3, "critic.epochs": 10, "critic.minibatches": 16}
_IMAGES = {
    **{f"{network}.torso": "small" for network in ("policy", "critic")},
    **{f"{network}.hidden": [256] for network in ("policy", "critic")},
    **{f"{network}.init": "orthogonal" for network in ("policy", "critic")},
    **{f"{network}.init_scale": 1.414 for network in ("policy", "critic")},
    "policy.activation": "relu",
    "policy.kl_samples": 128,
    "critic.shared": True,
    "critic.kfac.update_every": 8,
    "critic.kfac.decay": 0.9,
    "critic.kfac.invert_every": 10,
    "rollout.steps": 32,
    "kfac.samples": 256,
    "kfac.decay": 0.9,
    "kfac.update_every": 4,
    "kfac.invert_every": 5,
    "checkpoint.every": 200,
}
_IMAGES_ACKTR = {
    "kfac.damping": 0.01,
    "acktr.kl_target": 0.01,
    "acktr.momentum": 0.5,
    "policy.log_std": -0.5,
    "policy.bound_penalty": 0.0,
}
# Version 1 had none of these, and from images they have not been measured.
_PLAIN_LEARNER = {
    "rollout.advantage_floor": 0.0,
    "inputs.scale_categories": False,
    "policy.row_kl_ratio": None,
    "trpo.step_size": 100.0,
    "exploration.novelty": 0.0,
    "exploration.longest_horizon": None,
}
_GAMES = {"env.num_envs": 32, "rollout.steps": 20, "policy.entropy_bonus": 0.01}

# (condition, defaults). A later entry wins, and its condition sees the defaults of the earlier ones.
# "env" is a kind of env. Whether it has images shows only once it is made, so those entries set no `env.` key.
DEPENDENT: List[Tuple[Values, Values]] = [
    ({"version": 1}, _PLAIN_LEARNER),
    ({"env": "images"}, _PLAIN_LEARNER),
    ({"algo": "acktr"}, _ACKTR),
    ({"algo": "trpo"}, {"kfac.damping": 0.2}),
    ({"trpo.preconditioner": "none"}, {"trpo.cg_iterations": 10}),
    ({"algo": "ppo"}, {"critic.optimizer": "adam"}),
    ({"algo": "a2c"}, {"critic.optimizer": "adam"}),
    ({"critic.optimizer": "adam"}, _FIRST_ORDER_CRITIC),
    ({"critic.optimizer": "rmsprop"}, _FIRST_ORDER_CRITIC),
    (
        {"critic.optimizer": "momentum"},
        {**_FIRST_ORDER_CRITIC, "critic.learning_rate": 0.01, "critic.momentum": 0.9, "critic.max_gradient_norm": 1.0},
    ),
    ({"algo": "a2c"}, {"rollout.steps": 32, "critic.epochs": 4, "critic.minibatches": 1, "checkpoint.every": 200}),
    ({"algo": "a2c", "critic.optimizer": "adam"}, {"critic.learning_rate": 3e-3}),
    ({"a2c.optimizer": "rmsprop"}, {"a2c.learning_rate": 7e-4}),
    ({"env": "images"}, _IMAGES),
    ({"env": "large images"}, {"policy.torso": "nature", "policy.hidden": [512]}),
    ({"env": "large images"}, {"critic.torso": "nature", "critic.hidden": [512]}),
    ({"policy.torso": "impala"}, {"policy.hidden": [256]}),
    ({"critic.torso": "impala"}, {"critic.hidden": [256]}),
    ({"policy.torso": "clear"}, {"policy.hidden": [256, 512]}),
    ({"critic.torso": "clear"}, {"critic.hidden": [256, 512]}),
    ({"record.video": True}, {"record.frames": False}),
    ({"critic.shared": True}, {"critic.ema_decay": 0.0}),
    ({"env": "images", "algo": "acktr"}, _IMAGES_ACKTR),
    ({"env": "images", "algo": "ppo"}, {"ppo.epochs": 3, "ppo.minibatches": 4, "ppo.learning_rate": 5e-4}),
    ({"env": "images", "algo": "a2c"}, {"a2c.learning_rate": 7e-4}),
    ({"env": "atari"}, {**_GAMES, "env.end_on_life_loss": True, "rewards.scale": "none", "rewards.clip": 1.0}),
    ({"env": "atari"}, {"eval.max_steps": 27_000}),
    ({"env": "procgen"}, {**_GAMES, "gamma": 0.999}),
    ({"a2c.optimizer": "momentum"}, {"a2c.learning_rate": 0.01}),
    ({"ppo.optimizer": "momentum"}, {"ppo.learning_rate": 0.002}),
]


def with_defaults(given: Values, kinds: Sequence[str]) -> Values:
    values = {**{name: key.default for name, key in keys_of(Config).items()}, **given}
    defaults: Values = {"exploration.longest_horizon": None} if "gamma" in given else {}
    for condition, entry in DEPENDENT:
        if all(value in kinds if name == "env" else values[name] == value for name, value in condition.items()):
            defaults.update(entry)
            values.update({**entry, **given})
    return {**defaults, **given}
