"""Atari and procgen, which only envpool runs: their ids and their arguments."""

import dataclasses
import re
from typing import Any, Dict, Optional

from trpo_kfac.config.schema import EnvConfig
from trpo_kfac.messages.errors import InputError, brief, nearest

_GAMES = """bigfish bossfight caveflyer chaser climber coinrun dodgeball fruitbot heist jumper leaper maze miner ninja
    plunder starpilot"""
PROCGEN_GAMES = _GAMES.split()
PROCGEN_MODES = ("easy", "hard", "extreme", "memory")
_GAME, _MODE = "|".join(PROCGEN_GAMES), "|".join(PROCGEN_MODES)
_PROCGEN_ID = re.compile(rf"(?:procgen:)?procgen-({_GAME})-v0|({_GAME})({_MODE})-v0", re.IGNORECASE)


def procgen_game(env_id: str) -> Optional[str]:
    match = _PROCGEN_ID.fullmatch(env_id)
    return (match[1] or match[2]).lower() if match else None


def procgen_options(config: EnvConfig) -> Dict[str, Any]:
    """`env.kwargs`, with the `distribution_mode` that the id implies if they have none."""
    match = _PROCGEN_ID.fullmatch(config.id)
    options = {"distribution_mode": ((match[3] if match else None) or "hard").lower(), **config.kwargs}
    mode = options["distribution_mode"]
    if mode not in PROCGEN_MODES:
        raise InputError(f"env.kwargs.distribution_mode can't be {brief(mode)}. {nearest(str(mode), PROCGEN_MODES)}")
    return options


def in_envpools_terms(config: EnvConfig) -> EnvConfig:
    """There, procgen's `distribution_mode` is part of the id. Other envs pass unchanged."""
    game = procgen_game(config.id)
    if game is None:
        return config
    kwargs = procgen_options(config)
    mode = kwargs.pop("distribution_mode")
    return dataclasses.replace(config, id=f"{game.capitalize()}{mode.capitalize()}-v0", kwargs=kwargs)
