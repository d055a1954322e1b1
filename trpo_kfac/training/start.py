"""Where a run starts from: what `train` and `resume` hand to the trainer, and what `init_from` brings."""

import json
from pathlib import Path
from typing import Any, Callable, ContextManager, Dict, NamedTuple, Optional, Tuple

from trpo_kfac.config import Config, EnvConfig, flat_values, load_config
from trpo_kfac.envs.python.single import EnvFactory
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.messages import InputError, say
from trpo_kfac.storage.checkpoint import Checkpoint
from trpo_kfac.storage.store import open_source


class Start(NamedTuple):
    config: Config  # a new run's is complete only in its `env` section
    complete: Callable[[Spaces], Config]  # gives the whole config, once the env has been made
    factory: Optional[EnvFactory]
    claim_folder: Callable[[], ContextManager[Path]]
    weights: Optional[Checkpoint]  # gives the agent
    resumed: Optional[Checkpoint] = None  # gives the rest of the run

    @property
    def iteration(self) -> int:
        return self.resumed.iteration if self.resumed else 0

    def resolve(self, spaces: Spaces) -> Config:
        """The whole config. Stored weights that don't fit the spaces are refused."""
        config = self.complete(spaces)
        if self.weights:
            stored = Spaces.from_json(self.weights.spaces)
            if not self.resumed and config.init_parts == "normalizers":  # they know nothing of actions
                stored = Spaces(stored.observation, spaces.action)
            stored.require_fit(spaces, config.env.id, config.policy.rescale_actions)
        return config


# Settings that give stored weights their meaning, and that their shapes don't reveal.
_INPUTS = "normalize scale_categories subtract_background previous_observation previous_action stack"
_MEANING = (
    *(f"inputs.{name}" for name in _INPUTS.split()),
    *("rewards.scale", "policy.activation", "critic.activation"),
    *("critic.step_feature", "critic.shared", "policy.rescale_actions"),
)
_READING = ("env.image.layout", "inputs.clip", "inputs.min_std")
_NETWORK_SHAPES = ("torso", "torso_kwargs", "hidden", "filters", "memory", "memory_size")
_SHAPES = (
    *(f"{network}.{key}" for network in ("policy", "critic") for key in _NETWORK_SHAPES),
    "critic.action_features",
    "critic.constant_feature",
)


def with_stored_architecture(given: Dict[str, Any]) -> Tuple[Dict[str, Any], Optional[Checkpoint]]:
    """The weights that `init_from` names, and `given` over the settings that those weights need."""
    if given.get("init_from") is None:
        return given, None
    checkpoint = open_source(given["init_from"])
    source = load_config(checkpoint.config)
    stored, takes_all = flat_values(source), given.get("init_parts", "all") == "all"
    if "env.id" not in given and stored["env.id"] != EnvConfig.id:
        say(
            f"warning: env.id is not set, so this run trains on {EnvConfig.id}, and init_from was made for "
            f"{stored['env.id']}. Set env.id."
        )
    meaning: Tuple[str, ...] = _MEANING if takes_all else ("rewards.scale",)
    if takes_all and stored["algo"] == given.get("algo"):
        meaning += source.algorithm.weight_meaning
    clashes = [name for name in meaning if given.get(name, stored[name]) != stored[name]]
    if clashes:
        needed = " ".join(f"{name}={json.dumps(stored[name])}" for name in clashes).replace('"', "")
        raise InputError(f"What init_from brings was made under other settings. Add: {needed}")
    inherited = {name: stored[name] for name in (*meaning, *_READING, *(_SHAPES if takes_all else ()))}
    for network in ("policy", "critic"):
        if given.get(f"{network}.torso", stored[f"{network}.torso"]) != stored[f"{network}.torso"]:
            inherited.pop(f"{network}.torso_kwargs", None)
    if takes_all and ":" in stored["policy.torso"] + stored["critic.torso"]:  # so that a torso's module is found
        inherited["python_path"] = stored["python_path"]
    return {**inherited, **given}, checkpoint
