"""What a run may take over from a checkpoint: everything for `resume`, the agent for `init_from`."""

import dataclasses
import json
from pathlib import Path
from typing import Optional, Tuple

from trpo_kfac.config.changes import changes
from trpo_kfac.config.imports import anchored
from trpo_kfac.config.loading import ConfigSource, Overrides, flat_values, load_config
from trpo_kfac.config.schema import Config
from trpo_kfac.messages.errors import InputError
from trpo_kfac.messages.notes import say
from trpo_kfac.rundir import folder
from trpo_kfac.rundir.checkpoint import Checkpoint
from trpo_kfac.rundir.sources import PathLike, existing, open_source
from trpo_kfac.rundir.store import CheckpointStore
from trpo_kfac.rundir.tables import read_progress

# Settings that give stored weights their meaning, and that their shapes don't reveal.
_MEANING = (
    "inputs.normalize",
    "inputs.previous_observation",
    "inputs.previous_action",
    "rewards.scale",
    "policy.activation",
    "critic.activation",
    "critic.step_feature",
    "critic.shared",
    "policy.rescale_actions",
)


def run_folder(run: PathLike) -> Path:
    path = existing(run)
    if not path.is_dir():
        raise InputError(f"resume takes a run's folder, and {path} is a file. For a new run from it, use init_from.")
    if not (path / folder.CONFIG).exists() and not CheckpointStore(path).numbered():
        raise InputError(f"{path} holds no run: it has no {folder.CONFIG}. Name a folder that `train` wrote.")
    folder.read_record(path)
    return path


def resumed(path: Path, overrides: Overrides) -> Tuple[Config, Optional[Checkpoint]]:
    """The config to go on with, and the checkpoint; None if the run ended before its first."""
    checkpoint = CheckpointStore(path).last_good()
    if checkpoint is None and read_progress(path):
        raise InputError(
            f"{path} has no checkpoint that can be read. Restore one from a copy, or train anew elsewhere."
        )
    file = path / folder.CONFIG
    source: ConfigSource = checkpoint.config if checkpoint and not file.exists() else file
    config = anchored(load_config(source, overrides))
    if checkpoint:
        _report_changes(load_config(checkpoint.config), config, checkpoint.timesteps)
    return config, checkpoint


def initial_weights(config: Config) -> Optional[Checkpoint]:
    if config.init_from is None:
        return None
    checkpoint = open_source(config.init_from)
    stored = load_config(checkpoint.config)
    if config.init_parts == "all" and stored.policy.torso == "lstm":
        raise InputError(
            "An LSTM policy is for playing only. To take just its normalisers, add init_parts=normalizers."
        )
    meaning = _MEANING if config.init_parts == "all" else ("rewards.scale",)
    needed = [f"{change.name}={json.dumps(change.old)}" for change in changes(stored, config) if change.name in meaning]
    if needed:
        raise InputError(
            f"What init_from brings was made under other settings. Add: {' '.join(needed)}".replace('"', "")
        )
    return checkpoint


def with_stored_category_scale(config: Config, weights: Checkpoint, has_categories: bool) -> Config:
    """Weights of config version 1 expect unscaled one-hots, and `init_from` takes them with no other key set."""
    stored = load_config(weights.config).inputs.scale_categories
    if config.init_parts != "all" or stored == config.inputs.scale_categories:
        return config
    if has_categories:
        say(f"Using inputs.scale_categories={json.dumps(stored)}, which the weights of init_from were trained with.")
    return dataclasses.replace(config, inputs=dataclasses.replace(config.inputs, scale_categories=stored))


def _report_changes(old: Config, new: Config, timesteps: int) -> None:
    differences = changes(old, new)
    for change in differences:
        if not change.applies:
            raise InputError(
                f"A run can't go on with this change, because its stored learner depends on it: {change}. "
                "Leave it out, or start a new run with `train` (init_from carries weights over)."
            )
    for change in differences:
        say(f"Changed {change}")
    if new.steps != old.steps and new.steps > timesteps:
        linear = [name for name, value in flat_values(new).items() if name.endswith("schedule") and value == "linear"]
        before, after = (max(0.0, 1 - timesteps / config.steps) for config in (old, new))
        say(
            f"Linear schedules ({', '.join(linear)}) now reach zero at {new.steps:,} steps: "
            f"they go from {before:.0%} to {after:.0%} of their starting values."
            if linear
            else "No schedule depends on steps, so the run simply goes on."
        )
