"""Defaults that follow from other settings. They lie over the schema's and under everything the user gives."""

from typing import Dict, Sequence

from trpo_kfac.config.algorithms import ALGORITHMS, OWN_ALGORITHM, Values
from trpo_kfac.config.fields import keys_of
from trpo_kfac.config.schema import Config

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
# Version 1 had none of these, and from images they have not been measured.
PLAIN_LEARNER = {
    "rollout.advantage_floor": 0.0,
    "inputs.scale_categories": False,
    "policy.row_kl_ratio": None,
    "trpo.step_size": 100.0,
    "exploration.novelty": 0.0,
    "exploration.longest_horizon": None,
}
_GAMES = {"env.num_envs": 32, "rollout.steps": 20, "policy.entropy_bonus": 0.01}
_FIRST_ORDER_CRITIC = {"critic.learning_rate": 1e-3, "critic.epochs": 10, "critic.minibatches": 16}

_BEFORE_3 = {"env.timeout_seconds": None, "env.image.guess": "shape", "env.action_mask": "off"}

BY_VERSION: Dict[int, Values] = {1: {**PLAIN_LEARNER, **_BEFORE_3}, 2: _BEFORE_3}

# A narrower kind comes after a wider one. Whether an env has images shows only once it is made, so those two kinds
# set no `env.` key.
BY_KIND: Dict[str, Values] = {
    "images": {**PLAIN_LEARNER, **_IMAGES},
    "large images": {
        "policy.torso": "nature",
        "policy.hidden": [512],
        "critic.torso": "nature",
        "critic.hidden": [512],
    },
    "atari": {
        **_GAMES,
        "env.end_on_life_loss": True,
        "rewards.scale": "none",
        "rewards.clip": 1.0,
        "eval.max_steps": 27_000,
    },
    "procgen": {**_GAMES, "gamma": 0.999},
}

# No choice sets a key that another choice reads, so their order doesn't matter.
BY_CHOICE: Dict = {
    ("critic.optimizer", "adam"): _FIRST_ORDER_CRITIC,
    ("critic.optimizer", "rmsprop"): _FIRST_ORDER_CRITIC,
    ("critic.optimizer", "momentum"): {
        **_FIRST_ORDER_CRITIC,
        "critic.learning_rate": 0.01,
        "critic.momentum": 0.9,
        "critic.max_gradient_norm": 1.0,
    },
    ("policy.torso", "impala"): {"policy.hidden": [256]},
    ("critic.torso", "impala"): {"critic.hidden": [256]},
    ("policy.torso", "clear"): {"policy.hidden": [256, 512]},
    ("critic.torso", "clear"): {"critic.hidden": [256, 512]},
    ("policy.memory", "lstm"): {"critic.memory": "lstm"},
    ("policy.memory", "gru"): {"critic.memory": "gru"},
    ("record.video", True): {"record.frames": False},
    ("critic.shared", True): {"critic.ema_decay": 0.0},
}

# For a policy with a memory above dense layers. A gamma that grows blurs what the memory should learn to track.
WITH_MEMORY = {
    "policy.hidden": [64],
    "critic.hidden": [64],
    "policy.log_std": -0.3,
    "exploration.longest_horizon": None,
}


def with_defaults(given: Values, kinds: Sequence[str]) -> Values:
    """A more particular default is laid on later: version, algorithm, kind of env, choices, and a memory."""
    record, version = (
        ALGORITHMS.get(given.get("algo", Config.algo), OWN_ALGORITHM),
        given.get("version", Config.version),
    )
    defaults: Dict = {"exploration.longest_horizon": None} if "gamma" in given else {}
    if given.get("env.pixels") or any(given.get(f"{name}.torso", "mlp") != "mlp" for name in ("policy", "critic")):
        defaults["env.image.guess"] = "shape"  # the user means it to be an image
    defaults.update({**BY_VERSION.get(version, {}), **record.defaults})
    for kind, values in BY_KIND.items():
        defaults.update(values if kind in kinds else {})
    if "images" in kinds:
        defaults.update(record.image_defaults)
    elif "discrete" in kinds and version > 2:
        defaults.update(record.discrete_defaults)
    chosen = {**{name: key.default for name, key in keys_of(Config).items()}, **defaults, **given}
    for (name, choice), values in [*BY_CHOICE.items(), *record.choices.items()]:
        defaults.update(values if chosen[name] == choice else {})
    if chosen["policy.memory"] != "none" and chosen["policy.torso"] == "mlp":
        defaults.update({**WITH_MEMORY, **record.memory_defaults})
    return {**defaults, **given}
