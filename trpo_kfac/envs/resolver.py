"""Completes a user's settings with the defaults that depend on the env."""

import dataclasses
import functools
import json
import os
import re
from typing import Any, List, Mapping, Optional

import numpy as np

from trpo_kfac.config import Config, EnvConfig, anchored, fingerprint, load_config
from trpo_kfac.envs.backends.envpool_backend import is_control_suite
from trpo_kfac.envs.backends.process_backend import ProcessEnvs
from trpo_kfac.envs.factory import kind_of, make_envs, runs_on_envpool
from trpo_kfac.envs.spaces import ObservationCodec, Spaces
from trpo_kfac.envs.spaces.images import LARGE_IMAGE
from trpo_kfac.envs.step_layout import default_replay_size
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages import InputError, RunError

MOST_ROLLOUT_SHRINKAGE = 8  # the default `rollout.steps` is divided by at most this
WIDE_OBSERVATION = 128  # continuous numbers: as many as a default layer has units
FIRST_FRAMES = 16  # the episodes that show whether the background changes
LEAST_BACKGROUND_SIDE = 32  # a smaller image is a grid of cells, with no background
LEAST_COLOUR_SPREAD = 0.025  # as a fraction of the value of white
_ENV_KEYS = ("env.", "version", "python_path", "policy.torso", "critic.torso")  # all that its spaces depend on


def resolve(given: Mapping[str, Any], spaces: Optional[Spaces]) -> Config:
    """`given` is by dotted key. With no `spaces`, the result is complete only in its `env` section."""
    kinds = env_kinds(load_config(given).env, spaces)
    config = load_config(given, kinds=kinds)
    if spaces and spaces.copies:
        # The env decides how many copies there are. With many, shorter rollouts keep the batch near its usual size.
        usual = config.rollout.steps
        steps = min(usual, max(usual // MOST_ROLLOUT_SHRINKAGE, 2, usual * EnvConfig.num_envs // spaces.copies))
        given = {name: value for name, value in given.items() if name != "env.num_envs"}
        config = load_config(given, kinds=kinds, env_defaults={"env.num_envs": spaces.copies, "rollout.steps": steps})
    if spaces is None or "replay" not in config.algorithm.traits or "replay.size" in given:
        return config
    sizes = {**config.provenance.env_defaults, "replay.size": default_replay_size(config, spaces)}
    return load_config(given, kinds=kinds, env_defaults=sizes)


def is_same_env(stored_id: str, given_id: str) -> bool:
    """Whether two ids name one env, even if only one names the package that registers it, or its file has moved."""
    stored_place, _, stored_name = stored_id.rpartition(":")
    given_place, _, given_name = given_id.rpartition(":")
    if stored_id == given_id or stored_name != given_name:
        return stored_id == given_id
    if not (stored_place and given_place):
        return bool(re.search(r"-v\d+$", stored_name))  # a registered id
    if stored_place.endswith(".py") and os.path.basename(stored_place) == os.path.basename(given_place):
        return not os.path.exists(stored_place) or os.path.realpath(stored_place) == os.path.realpath(given_place)
    return False


def env_kinds(env: EnvConfig, spaces: Optional[Spaces]) -> List[str]:
    """The labels, such as "atari" or "images", that select the env's defaults."""
    family = "rendered DeepMind Control" if env.pixels and is_control_suite(env.id) else kind_of(env)
    return [*filter(None, [family]), *(kinds_of(spaces) if spaces else [])]


def kinds_of(spaces: Spaces) -> List[str]:
    codec = ObservationCodec(spaces.observation)
    image = codec.image
    holds = {
        "a wide observation": codec.continuous.sum() > WIDE_OBSERVATION,
        "discrete actions": not spaces.action.is_continuous,
        "no agents": not spaces.agents,
        "goals": spaces.has_goals,
        "images": image is not None,
        "large images": image is not None and min(image.shape[:2]) >= LARGE_IMAGE,
        "stacked frames": any(leaf.frames > 1 for _, leaf in spaces.observation.leaves()),
        "a changing background": spaces.background_changes,
    }
    return [kind for kind in holds if holds[kind]]


def observed_spaces(envs: VectorEnv) -> Spaces:
    """The envs' spaces, with `background_changes` set by a few first frames. It resets envs that have images."""
    image = ObservationCodec(envs.spaces.observation).image
    if image is None or min(image.shape[:2]) < LEAST_BACKGROUND_SIDE:
        return envs.spaces
    frames = np.concatenate([envs.reset()["image"] for _ in range(0, FIRST_FRAMES, envs.num_envs)])[:FIRST_FRAMES]
    colours = frames.mean(axis=(1, 2), keepdims=True)  # sprites, noise and a floor that scrolls barely move these
    spread = float(colours.std(axis=0).max())
    # If nothing stands out by more than the colour varies, that colour is the observation, and not a background.
    changes = LEAST_COLOUR_SPREAD * image.white < spread < float(np.abs(frames - colours).max())
    return dataclasses.replace(envs.spaces, background_changes=changes)


def probed_spaces(given: Mapping[str, Any]) -> Optional[Spaces]:
    """Make one env just to read its spaces. None if it can't be made on this machine."""
    return _probe(fingerprint({name: value for name, value in given.items() if name.startswith(_ENV_KEYS)}))


@functools.lru_cache(maxsize=None)
def _probe(settings: str) -> Optional[Spaces]:
    """An env in Python is made in a process of its own, because it may crash, or open only once in a process."""
    env = dataclasses.replace(anchored(resolve(json.loads(settings), None)).env, num_envs=1)
    try:
        with make_envs(env, 0, 1) if runs_on_envpool(env) else ProcessEnvs(env, None, 0, 1) as envs:
            return observed_spaces(envs)
    except (InputError, RunError):
        return None
