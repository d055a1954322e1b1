"""Reads from a run's last row whether its policy is within `constraint.limit`."""

import math
from typing import Mapping

from trpo_kfac.config import Config

NOT_MET = "limit not met"  # as tables mark it


def verdict_covers_evaluation(config: Config) -> bool:
    """A verdict is on the deterministic policy in the training env."""
    return config.evaluation_env == config.env and not config.eval.sample_actions


def meets_its_limit(config: Config, row: Mapping[str, float]) -> bool:
    """True if there is no limit. Older releases logged no verdict, so their runs go by the row's mean cost."""
    limit = config.constraint.limit
    if limit is None:
        return True
    if "limit_met" in row:
        return row["limit_met"] == 1
    cost = row.get("checked_cost", math.nan)
    return (row.get("eval_cost_mean", math.nan) if math.isnan(cost) else cost) <= limit
