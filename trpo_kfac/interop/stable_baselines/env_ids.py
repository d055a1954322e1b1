"""Finds the env of an imported agent. Its file has the spaces, but only its name tells the id."""

import re
from typing import Any, Dict, List, Optional, Sequence

from trpo_kfac.envs.backends.envpool_backend import AUTOMATIC_TASKS, MUJOCO_TASKS, game_ids
from trpo_kfac.envs.python.single import registered_ids
from trpo_kfac.envs.resolver import probed_spaces
from trpo_kfac.envs.spaces.space import Spaces


def fitting_env(names: Sequence[str], spaces: Spaces, settings: Dict[str, Any]) -> Optional[str]:
    """The first of these ids, or of their later versions, that can be made here and has these spaces.

    Only registered ids are tried. An import path would run code of a file's choosing.
    """
    known = {*registered_ids(), *AUTOMATIC_TASKS, *game_ids()}
    for env_id in dict.fromkeys(each for name in names for each in _versions(name) if each in known):
        found = probed_spaces({**settings, "env.id": env_id})
        if found and spaces.observation.fits(found.observation) and spaces.action.fits(found.action):
            return env_id
    return None


def _versions(name: str) -> List[str]:
    match = re.fullmatch(r"(?:ALE/)?(\w+?)(NoFrameskip)?-v(\d)", name)
    if not match:
        return []
    if match[2]:
        return [f"{match[1]}-v5"]
    first = max(int(match[3]), 4 if f"{match[1]}-v4" in MUJOCO_TASKS else 0)  # the earlier ones need mujoco_py
    return [f"{match[1]}-v{version}" for version in range(first, 6)]
