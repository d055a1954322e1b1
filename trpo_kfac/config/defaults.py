"""Defaults that follow from other settings. They lie over the schema's and under everything the user gives.

Each follows from a value, and never from whether that value was typed, stored or left out.
"""

import copy
from typing import Any, Iterator, List, Mapping, NamedTuple, Sequence, Tuple

from trpo_kfac.config.algorithms import ALGORITHMS, Values, for_both_networks
from trpo_kfac.config.fields import keys_of
from trpo_kfac.config.schema import REWARD_KEYS, Config, family_of


class Not(NamedTuple):
    """In a condition, any other value."""

    value: Any


OWN = "<your own>"  # in a condition, any import path
Condition = Mapping[str, Any]  # values by key; "env" stands for kinds of env, joined by " and "
Rule = Tuple[Condition, Mapping[str, Any]]  # a condition, and the defaults that it brings

SCHEMA_DEFAULTS = {name: key.default for name, key in keys_of(Config).items()}
# The networks and the critic's fit of the published algorithms. The schema's own are for a vector that shows the state.
_AS_PUBLISHED = {
    "gae_lambda": 0.95,
    **for_both_networks(init="columns"),
    "critic.activation": "elu",
    "critic.output_scale": 1.0,
    "critic.optimizer": "kfac",
    "critic.epochs": 2,
    "critic.refit": False,
    "kfac.damping": 0.03,
    "exploration.longest_horizon": None,  # a long one blurs the values that teach a network to see or to remember
    "acktr.step_size": 1.0,
    "trpo.step_size": 2.0,
}
NO_ADAPTATION = {
    "rollout.advantage_decay": 0.0,
    "rollout.long_lambda": None,
    "ppo.max_gradient_norm": 0.5,
    "a2c.max_gradient_norm": 0.5,
    "inputs.scale_categories": False,
    "policy.row_kl_ratio": None,
    "acktr.step_size_schedule": "constant",
    "trpo.step_size": 100.0,
    "exploration.novelty": 0.0,
    "exploration.entropy": 0.0,
    "exploration.barrier": 0.0,
    "exploration.longest_horizon": None,
}
_IMAGES = {
    "gae_lambda": 0.9,
    "inputs.subtract_background": True,
    **for_both_networks(torso="narrow", hidden=[128], init="orthogonal", init_scale=1.414),
    "policy.activation": "relu",
    "policy.kl_samples": 64,
    "critic.shared": True,
    "critic.kfac.update_every": 8,
    "critic.kfac.decay": 0.9,
    "critic.kfac.invert_every": 10,
    "rollout.steps": 32,
    "kfac.samples": 256,
    "kfac.decay": 0.9,
    "kfac.update_every": 6,
    "kfac.invert_every": 4,
    "checkpoint.every": 200,
}
# A user's torso is promised images in [0, 1], and the pooling ones take out each image's own background.
_WHOLE_IMAGES: List[Condition] = [
    {"env": "a changing background"},
    {"policy.torso": OWN},
    {"critic.torso": OWN},
    {"policy.torso": "pooled"},
    {"policy.torso": "axial"},
    {"inputs.warmup_steps": 0},
]
# What a game changes for good, such as a wall of bricks, soon outweighs a ball.
_STILL_GAME = {"env": "large images and stacked frames and discrete actions", "inputs.subtract_background": True}
# The reward for a shot comes long after the action. Long rollouts carry it there while the critic is still poor.
_ACKTR_SPRITES = {
    "rollout.steps": 128,
    "acktr.minibatches": 8,
    "acktr.kl_target": 0.005,
    "kfac.damping": 0.5,
    "kfac.patch_damping": 0.01,
    "kfac.invert_every": 2,
    "checkpoint.every": 25,
}
_GAMES = {"policy.entropy_bonus": 0.01}
_ATARI = {"env.end_on_life_loss": True, "rewards.scale": "none", "rewards.clip": 1.0, "eval.max_steps": 27_000}
_FIRST_ORDER_CRITIC = {"critic.learning_rate": 1e-3, "critic.epochs": 10, "critic.minibatches": 16}
_MOMENTUM_CRITIC = {"critic.learning_rate": 0.01, "critic.momentum": 0.9, "critic.max_gradient_norm": 1.0}
_RECURRENT = {"policy.memory": Not("none"), "policy.torso": "mlp"}
_EVALUATES = {"eval.every": 50}  # so that the best checkpoint is chosen on the evaluation env
# A learnt reward is dense from the start, so it needs no exploration bonus.
_LEARNT_REWARD = {
    "exploration.novelty": 0.0,
    "exploration.entropy": 0.0,
    "exploration.barrier": 0.0,
    "exploration.longest_horizon": None,
}
_LEARNT_REWARD_IN_GAMES = {"rewards.scale": "return", "rewards.clip": None, "env.end_on_life_loss": False}
# Relabelled goals lie a few steps ahead, and give the dense rewards that a bonus would stand in for.
HINDSIGHT = {
    "gamma": 0.95,
    "exploration.longest_horizon": None,
    "exploration.novelty": 0.0,
    "rewards.scale": "largest",
}
_ABSOLUTE = ("factored", "exact")  # forms of damping
_BY_SHAPE = {"env.image.layout": "shape"}

# A later rule wins, and its condition sees the defaults of the earlier ones. Whether an env has images or discrete
# actions shows only once it is made, so no `env.` key follows from those kinds.
RULES: List[Rule] = [
    ({"env.pixels": True}, _BY_SHAPE),
    ({"policy.torso": Not("mlp")}, _BY_SHAPE),
    ({"critic.torso": Not("mlp")}, _BY_SHAPE),
    # With so many inputs and little damping, a step fits the noise of single samples.
    ({"env": "a wide observation", "algo": "acktr", "policy.keys": []}, {"kfac.damping": 0.1}),
    ({"exploration.adaptive": False}, _AS_PUBLISHED),
    ({"env": "images"}, _AS_PUBLISHED),
    ({"policy.memory": Not("none")}, _AS_PUBLISHED),
    ({"critic.memory": Not("none"), "critic.shared": False}, _AS_PUBLISHED),
    ({"policy.torso": "lstm"}, _AS_PUBLISHED),
    *(({"algo": algo}, record.defaults) for algo, record in ALGORITHMS.items()),
    ({"gamma": Not(Config.gamma)}, {"exploration.longest_horizon": None}),
    ({"env": "discrete actions"}, {"exploration.barrier": 0.05}),
    ({"env": "images and discrete actions"}, {"exploration.entropy": 0.03, "exploration.barrier": 0.0}),
    ({"constraint.limit": Not(None)}, {"exploration.longest_horizon": None}),  # its controller is tuned to this horizon
    ({"env": "images"}, _IMAGES),
    ({"gae_lambda": Not(Config.gae_lambda)}, {"rollout.long_lambda": None}),
    ({"env": "large images"}, for_both_networks(hidden=[256])),
    # Pooling keeps little of where things are, which Box actions usually need.
    ({"env": "a changing background and discrete actions"}, for_both_networks(torso="axial", hidden=[128])),
    # Its steps are short and its bodies thin, so velocities hardly show in two frames with hard edges.
    ({"env": "rendered DeepMind Control"}, {"env.action_repeat": 4, "env.image.stack": 3, "env.image.smooth": True}),
    ({"env": "atari"}, {**_GAMES, **_ATARI}),
    ({"env": "procgen"}, {**_GAMES, "env.num_envs": 32}),
    *(({key: Not(None)}, _LEARNT_REWARD) for key in REWARD_KEYS),
    *(({key: Not(None), "env": "atari"}, _LEARNT_REWARD_IN_GAMES) for key in REWARD_KEYS),
    # Examples show where to go, but not the way round an obstacle.
    ({"imitation.successes": Not(None)}, {"exploration.novelty": 0.02}),
    *(({"env": "images", "algo": algo}, record.image_defaults) for algo, record in ALGORITHMS.items()),
    # Choices between sprites need shorter steps than a robot's joints do. Beside steps so short, the limit on each
    # sample's KL would shrink many of them, at a pass over the images for each try.
    ({"env": "images and discrete actions", "algo": "acktr"}, {"acktr.kl_target": 0.003, "policy.row_kl_ratio": None}),
    ({"env": "large images and discrete actions", "algo": "acktr"}, {"acktr.kl_target": 0.005}),
    ({"env": "a changing background and discrete actions", "algo": "acktr"}, _ACKTR_SPRITES),
    *(({"env": "large images", "algo": algo}, {"replay.size": 100_000}) for algo in ("sac", "knac")),
    *((condition, {"inputs.subtract_background": False}) for condition in _WHOLE_IMAGES),
    (_STILL_GAME, {"inputs.frame_differences": True}),
    ({"policy.keys": Not([])}, {"critic.shared": False}),
    ({"critic.keys": Not([])}, {"critic.shared": False}),
    ({"env": "no agents"}, {"env.agent_index": False}),  # only a game reads it, so no env has to be made again
    # A policy that settles early meets few positions, and loses in the others. So its entropy bonus lasts to the end.
    ({"selfplay.enabled": True}, {"exploration.until": 1.0, "exploration.novelty": 0.0, "eval.episodes": 200}),
    ({"selfplay.enabled": True, "env": "discrete actions"}, {"exploration.entropy": 0.2, "exploration.barrier": 0.0}),
    *(({key: Not(None)}, {"replay.hindsight": False}) for key in REWARD_KEYS),
    ({"policy.memory": Not("none")}, {"replay.hindsight": False}),
    *(({"env": "goals", "algo": algo, "replay.hindsight": True}, HINDSIGHT) for algo in ("sac", "knac")),
    ({"exploration.adaptive": False}, NO_ADAPTATION),
    ({"critic.optimizer": "kfac"}, {"critic.learning_rate": 0.05}),
    ({"critic.optimizer": "adam"}, _FIRST_ORDER_CRITIC),
    ({"critic.optimizer": "rmsprop"}, _FIRST_ORDER_CRITIC),
    ({"critic.optimizer": "momentum"}, {**_FIRST_ORDER_CRITIC, **_MOMENTUM_CRITIC}),
    *(({"env": "images", "algo": "acktr", "kfac.damping_form": form}, {"kfac.damping": 0.01}) for form in _ABSOLUTE),
    ({"policy.torso": "nature"}, {"policy.hidden": [512]}),
    ({"critic.torso": "nature"}, {"critic.hidden": [512]}),
    ({"policy.torso": "impala"}, {"policy.hidden": [256]}),
    ({"critic.torso": "impala"}, {"critic.hidden": [256]}),
    ({"policy.torso": "clear"}, {"policy.hidden": [256, 512]}),
    ({"critic.torso": "clear"}, {"critic.hidden": [256, 512]}),
    ({"policy.memory": "lstm"}, {"critic.memory": "lstm"}),
    ({"policy.memory": "gru"}, {"critic.memory": "gru"}),
    ({"eval.env_id": Not(None)}, _EVALUATES),
    ({"eval.env_kwargs": Not({})}, _EVALUATES),
    ({"record.video": True}, {"record.frames": False}),
    ({"critic.shared": True}, {"critic.ema_decay": 0.0}),
    *(
        ({"algo": algo, name: choice}, values)
        for algo, record in ALGORITHMS.items()
        for (name, choice), values in record.choices.items()
    ),
    (_RECURRENT, {"policy.hidden": [64], "critic.hidden": [64], "policy.log_std": -0.3}),
    *(({**_RECURRENT, "algo": algo}, record.memory_defaults) for algo, record in ALGORITHMS.items()),
]


def rules_that_apply(given: Values, kinds: Sequence[str]) -> Iterator[Rule]:
    """The rules whose conditions hold for the user's values and these kinds of env, in order."""
    values = {**SCHEMA_DEFAULTS, **given, "algo": family_of(given)}

    def holds(name: str, wanted: Any) -> bool:
        if name == "env":
            return all(kind in kinds for kind in wanted.split(" and "))
        if wanted is OWN:
            return ":" in values[name]
        return values[name] != wanted.value if isinstance(wanted, Not) else values[name] == wanted

    for condition, defaults in RULES:
        if all(holds(name, wanted) for name, wanted in condition.items()):
            values.update({name: value for name, value in defaults.items() if name not in given})
            yield condition, defaults


def defaults_for(given: Values, kinds: Sequence[str]) -> Values:
    """The value that each key would have if it alone were left out."""
    defaults = dict(SCHEMA_DEFAULTS)
    for _, values in rules_that_apply(given, kinds):
        defaults.update(values)
    return copy.deepcopy(defaults)


def condition_text(condition: Condition) -> str:
    parts = []
    for name, wanted in condition.items():
        relation, value = (" other than ", wanted.value) if isinstance(wanted, Not) else ("=", wanted)
        parts.append(wanted if name == "env" else f"{name}{relation}{str(value).lower()}")
    return " and ".join(parts)
