"""What envpool does with some arguments, which its names for them don't tell. Each is tested on the real library."""

from typing import Any, Iterator, Mapping

from trpo_kfac.messages.errors import InputError

_ATARI_COUNTS = ("noop_max", "frame_skip", "stack_num", "img_height", "img_width")


def require_safe_atari(kwargs: Mapping[str, Any], version: str) -> None:
    for name in _ATARI_COUNTS:
        if isinstance(kwargs.get(name), int) and kwargs[name] < 1:
            remedy = "1 is the least, and makes every game start alike" if name == "noop_max" else "Use 1 or more"
            raise InputError(f"envpool crashes with env.kwargs.{name}={kwargs[name]}. {remedy}.")
    if kwargs.get("frame_skip") == 1 and version.startswith("0."):
        raise InputError(
            f"With env.kwargs.frame_skip=1, envpool {version} smears every frame over the next. "
            "Use 2 or more, or the current stack (`make setup-tf2`)."
        )


def uses_contact_forces(task: str) -> bool:
    """Whether the task reads what envpool's `post_constraint` computes."""
    return task.startswith(("Ant", "Humanoid"))


def ignored_arguments(task: str, kwargs: Mapping[str, Any]) -> Iterator[str]:
    """Those that envpool's task accepts and never reads."""
    ignored = ["reward_threshold", "gymnasium_v5_render_camera"]
    ignored += [] if uses_contact_forces(task) else ["post_constraint"]
    ignored += ["healthy_reward"] if task.startswith("InvertedPendulum") else []
    if task in ("Ant-v4", "Humanoid-v4") and not kwargs.get("use_contact_force"):
        ignored += ["contact_cost_weight", "contact_cost_max", "contact_force_min", "contact_force_max"]
    return (name for name in ignored if name in kwargs)
