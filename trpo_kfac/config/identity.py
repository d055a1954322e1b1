"""When two runs are of the same task, of the same method, or the same trial. Reports and sweeps both ask here.

Each function takes a resolved config, and returns the settings that must be equal.
"""

import json
from typing import Any, Dict, List

from trpo_kfac.config.load import flat_values
from trpo_kfac.config.schema import Config

MACHINE_KEYS = ("threads", "time_limit_minutes", "env.ray_address")  # they say how a run uses the machine, no more

# What the agent faces, and so what its score means. Wrappers belong to the method: scores are taken below them.
TASK_KEYS = ("env.id", "env.kwargs", "env.max_episode_steps", "env.pixels", "env.corruption", "env.severity")
EVALUATION_KEYS = ("eval.env_id", "eval.env_kwargs", "eval.max_steps", "eval.sample_actions")

# These change what a run writes down or where it computes, and not what it learns. A final dot means a whole section.
_INCIDENTAL = (
    *MACHINE_KEYS,
    "seed",
    "python_path",
    "env.backend",
    "env.workers",
    "env.info_keys",
    "eval.every",
    "eval.episodes",
    "record.",
    "checkpoint.",
    "limits.",
    "replay.save",
)


def task_settings(config: Config, is_evaluated: bool) -> Dict[str, Any]:
    """With `is_evaluated`, the score is that of the evaluation env."""
    values = flat_values(config)
    settings = {name: values[name] for name in (*TASK_KEYS, *(EVALUATION_KEYS if is_evaluated else ()))}
    module = config.env.id.rpartition(":")[0]
    is_found_by_search = module and not module.endswith(".py")  # then the folders decide which module it is
    return {**settings, "python_path": config.python_path if is_found_by_search else []}


def method_settings(config: Config) -> Dict[str, Any]:
    others = (*TASK_KEYS, *EVALUATION_KEYS, *_INCIDENTAL)
    sections = tuple(name for name in others if name.endswith("."))
    return {
        name: value for name, value in flat_values(config).items() if not (name in others or name.startswith(sections))
    }


def trial_settings(config: Config) -> Dict[str, Any]:
    """All that decides what a run's folder holds."""
    return {name: value for name, value in flat_values(config).items() if name not in MACHINE_KEYS}


def differing_keys(old: Config, new: Config) -> List[str]:
    """Those of the task, the evaluation and the method, other than `steps`."""
    before, after = ({**method_settings(each), **task_settings(each, True)} for each in (old, new))
    return [name for name, value in after.items() if before.get(name) != value and name not in ("steps", "python_path")]


def fingerprint(settings: Any) -> str:
    """Equal for equal settings, whatever the order of their keys."""
    return json.dumps(settings, ensure_ascii=False, sort_keys=True)
