"""The env section of a softlearning `params.json`, as config keys."""

from typing import Any, Dict, Mapping, Tuple

from trpo_kfac.messages.errors import InputError

MARKER = "environment_params"
ITERATIONS_BETWEEN_EVALUATIONS = 25


def env_settings(variant: Mapping[str, Any], origin: str) -> Dict[str, Any]:
    """The rest of the file describes another algorithm, and is ignored."""
    sections = variant[MARKER] if isinstance(variant[MARKER], Mapping) else {}
    env_id, kwargs = _env(sections.get("training"), f"{origin}: {MARKER}.training")
    settings: Dict[str, Any] = {"env": {"id": env_id, "kwargs": kwargs}}
    if sections.get("evaluation"):
        env_id, kwargs = _env(sections["evaluation"], f"{origin}: {MARKER}.evaluation")
        settings["eval"] = {"env_id": env_id, "env_kwargs": kwargs, "every": ITERATIONS_BETWEEN_EVALUATIONS}
    return settings


def _env(section: Any, name: str) -> Tuple[str, Any]:
    if not (isinstance(section, Mapping) and all(isinstance(section.get(key), str) for key in ("domain", "task"))):
        raise InputError(f'{name} needs a domain and a task, as in {{"domain": "Hopper", "task": "v4"}}.')
    if section.get("universe", "gym") != "gym":
        raise InputError(
            f"{name} is of the universe '{section['universe']}'. Only gym's can be named; set env.id instead."
        )
    return f"{section['domain']}-{section['task']}", section.get("kwargs") or {}
