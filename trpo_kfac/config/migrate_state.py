"""The only code that knows what the checkpoints of older releases lack. Every checkpoint that is read passes here.

A new entry of a run's state needs a line here, with the value that keeps older runs as they were.
The agent's own entries don't: an imported policy may lack them too, so their owners allow for that.
"""

from typing import Any, Dict, Optional

import numpy as np

State = Dict[str, Any]

_WIDEST_ROTATED_OUTPUT = 2048  # `eigen_adam` once kept a basis for wider layers too


def upgraded_state(state: State, algo: Optional[str]) -> State:
    """A checkpoint's state as this release writes it. Its arrays need not have been read."""
    if "learner" not in state:  # a clone or an import
        return state
    names = [name for name, _ in state.get("env_settings", [])]
    added = {
        "env_settings": [],
        "env_calls": [],
        "env_verbs": ["set"] * len(names),
        "env_changes": len(names),
        "unkept": [],
        "callbacks": [],
        "unnamed_callbacks": [f"that set '{name}'" for name in names],
        "curricula": [],
        "stage_began": 0,
        "stage_iteration": 0,
    }
    learner = {"inherited_steps": 0, **_without_wide_bases(state["learner"])}
    if "pieces" in learner:
        learner = _replay_learner(learner)
    elif "algorithm" in learner:
        learner = _on_policy_learner(learner, algo)
    return {**added, **state, "learner": learner}


def _on_policy_learner(stored: State, algo: Optional[str]) -> State:
    learner = {"advantage_spread": 0.0, "late_effects": None, "explained_variances": np.zeros(2), **stored}
    exploration = stored.get("exploration") or _exploration_before_any_batch()
    learner["exploration"] = {"is_guided": False, "lambda_stretch": exploration["stretch"], **exploration}
    if algo == "a2c":
        learner["algorithm"] = {"adaptation": 1.0, **stored["algorithm"]}
    if "constraint" in stored:
        learner["constraint"] = _constraint(stored["constraint"])
    return learner


def _exploration_before_any_batch() -> State:
    scores = {"count": 0, "mean": np.zeros(()), "variance": np.ones(())}
    trend = {"periods": [None] * 3, "periods_without_rise": 0, "episodes": scores, "began": 0.0, "lengths": []}
    return {"trend": trend, "novelty": None, "share": 0.0, "stretch": np.inf, "lambda_stretch": 1.0}


def _constraint(stored: State) -> State:
    """Its critic has learnt whole costs, so no base is taken off them, and its margin counts from a cost of 0."""
    added = {
        "late_effects": None,
        "verdicts": {"steps": 0, "tries": 0, "replaced": stored["checks"].get("replaced")},
        "base": {"least": np.zeros(0), "visits": np.zeros(0, np.int64), "shortest": 0},
    }
    return {**added, **stored, "checks": {"cheapest": 0.0, "worst": None, **stored["checks"]}}


def _replay_learner(stored: State) -> State:
    learner = {"unsaved_from": stored["pieces"][-1][1] if stored["pieces"] else 0, **stored}
    if "hindsight" in stored:
        learner["hindsight"] = {"shortfall": None, **stored["hindsight"]}
    if "has_terminated" in stored:  # KNAC
        learner.setdefault("average_weight", float(stored["updates"] > 0))
    return learner


def _without_wide_bases(node: Any) -> Any:
    """Turns Adam's moments back from the eigenbasis of a wide layer's outputs, wherever an optimiser has one."""
    if not isinstance(node, dict):
        return node
    parts = {name: _without_wide_bases(part) for name, part in node.items()}
    if "square" in parts and max(np.shape(parts.get("output")), default=0) > _WIDEST_ROTATED_OUTPUT:
        back = parts.pop("output").T
        parts.update(mean=parts["mean"] @ back, square=parts["square"] @ back**2)
    return parts
