"""Where a run starts from: what `train` and `resume` hand to the trainer, and what `init_from` brings."""

import json
from pathlib import Path
from typing import Any, Callable, ContextManager, Dict, NamedTuple, Optional, Sequence, Tuple

from trpo_kfac.config import MACHINE_KEYS, Config, flat_values, load_config, owners_of
from trpo_kfac.config.code.stored_paths import CODE_KEYS, entries
from trpo_kfac.config.code.trust import vetted
from trpo_kfac.config.code.user_files import function_digest, source_digest
from trpo_kfac.envs.python.single import UNNAMED_FACTORY, EnvFactory
from trpo_kfac.envs.resolver import is_same_env
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.messages import InputError
from trpo_kfac.storage.checkpoint import Checkpoint, digest_of
from trpo_kfac.storage.store import open_source


class Start(NamedTuple):
    config: Config  # a new run's is complete only in its `env` section
    complete: Callable[[Spaces], Config]  # gives the whole config, once the env has been made
    factory: Optional[EnvFactory]
    claim_folder: Callable[[], ContextManager[Path]]
    words: Sequence[str]  # the command and its arguments
    weights: Optional[Checkpoint]  # gives the agent
    resumed: Optional[Checkpoint] = None  # gives the rest of the run

    @property
    def iteration(self) -> int:
        return self.resumed.iteration if self.resumed else 0

    @property
    def env_digest(self) -> Optional[str]:
        """Of the code that defines the env, if that is the user's."""
        is_unnamed = self.config.env.id == UNNAMED_FACTORY
        return function_digest(self.factory) if is_unnamed else source_digest(self.config.env.id)

    @property
    def weights_digest(self) -> Optional[str]:
        """Of the agent that `init_from` gives. Its path may name another one later."""
        return digest_of(self.weights.state["agent"]) if self.weights and not self.resumed else None

    def resolve(self, spaces: Spaces) -> Config:
        """The whole config. Stored weights that don't fit the spaces are refused."""
        config = self.complete(spaces)
        if spaces.copies and spaces.copies != config.env.num_envs:
            raise InputError(f"The vector env now has {spaces.copies} copies. Add env.num_envs={spaces.copies}.")
        if config.selfplay.enabled and len(spaces.agents) < 2:
            raise InputError(
                f"selfplay.enabled needs a PettingZoo env with several agents, and {config.env.id} is none."
            )
        if self.weights:
            stored = Spaces.from_json(self.weights.spaces)
            if not self.resumed and config.init_parts == "normalizers":  # they know nothing of actions
                stored = Spaces(stored.observation, spaces.action)
            stored.require_fit(spaces, config.env.id, config.policy.rescale_actions)
        return config


# Settings that give stored weights their meaning, and that their shapes don't reveal.
_INPUTS = "normalize scale_categories subtract_background frame_differences previous_observation previous_action stack"
_MEANING = (
    *(f"inputs.{name}" for name in _INPUTS.split()),
    *("rewards.scale", "policy.activation", "critic.activation"),
    *("critic.step_feature", "critic.shared", "policy.rescale_actions", "policy.keys", "critic.keys"),
)
_READING = ("env.image.layout", "env.agent_index", "inputs.clip", "inputs.min_std")
_OF_THE_RUN = ("env.num_envs", "env.backend", "env.workers", *MACHINE_KEYS)  # and not of its env
_NETWORK_SHAPES = ("torso", "torso_kwargs", "hidden", "filters", "memory", "memory_size")
_SHAPES = (
    *(f"{network}.{key}" for network in ("policy", "critic") for key in _NETWORK_SHAPES),
    "critic.action_features",
    "critic.constant_feature",
)


def with_stored_architecture(given: Dict[str, Any], trust: bool = False) -> Tuple[Dict[str, Any], Optional[Checkpoint]]:
    """The weights that `init_from` names, and `given` over the settings that those weights need.

    Unless `given` names others, those include the env with any constraint, and the algorithm with any dataset.
    """
    if given.get("init_from") is None:
        return given, None
    checkpoint = open_source(given["init_from"])
    source = load_config(checkpoint.config)
    stored, takes_all = flat_values(source), given.get("init_parts", "all") == "all"
    own = [name for name in stored if name.startswith("env.") and name not in _OF_THE_RUN] * ("env.id" not in given)
    own += ["algo", "algo_kwargs"] * (takes_all and "algo" not in given and not any(map(owners_of, given)))
    own += ["constraint.limit", "constraint.cost"] * ("env.id" in own or ("algo" in own and stored["algo"] == "cpo"))
    own += ["selfplay.enabled"] * ("env.id" in own)
    own += ["env.kwargs", "env.max_episode_steps"] * is_same_env(stored["env.id"], given.get("env.id", ""))
    own += ["imitation.dataset"] * ("env.id" in own and "algo" in own)
    inherited = {name: stored[name] for name in own}
    meaning: Tuple[str, ...] = _MEANING if takes_all else ("rewards.scale",)
    if takes_all and stored["algo"] == given.get("algo", inherited.get("algo")):
        meaning += source.algorithm.weight_meaning
    clashes = [name for name in meaning if given.get(name, stored[name]) != stored[name]]
    if clashes:
        needed = " ".join(f"{name}={json.dumps(stored[name])}" for name in clashes).replace('"', "")
        raise InputError(f"What init_from brings was made under other settings. Add: {needed}")
    inherited.update({name: stored[name] for name in (*meaning, *_READING, *(_SHAPES if takes_all else ()))})
    for network in ("policy", "critic"):
        if given.get(f"{network}.torso", stored[f"{network}.torso"]) != stored[f"{network}.torso"]:
            inherited.pop(f"{network}.torso_kwargs", None)
    if any(key in CODE_KEYS and key not in given and ":" in path for key, path in entries(inherited)):
        inherited["python_path"] = stored["python_path"]  # so that its modules are found
    arguments = [name for name in given if name.endswith("kwargs") and given[name] and inherited.get(name)]
    given = {**given, **{name: _merged(inherited[name], given[name]) for name in arguments}}
    return {**vetted(inherited, CODE_KEYS, given, trust), **given}, checkpoint


def _merged(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return {**below, **{key: _merged(below.get(key), value) for key, value in above.items()}}
