"""Envs with goals: a Dict observation with `achieved_goal` and `desired_goal`, and a method `compute_reward`."""

import contextlib
import dataclasses
from typing import Any

import numpy as np

from trpo_kfac.envs.python.contract import owner_of
from trpo_kfac.envs.python.orders import Answer, Order
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.messages import one_line

ACHIEVED, DESIRED, METHOD = "achieved_goal", "desired_goal", "compute_reward"
_COMPARED = 4  # rows of a batch, with single calls


def with_goals(spaces: Spaces, env: Any) -> Spaces:
    """They must be arrays of one shape, and no images."""
    achieved, desired = map(dict(spaces.observation.parts).get, (ACHIEVED, DESIRED))
    are_alike = achieved and desired and achieved.fits(desired) and not (achieved.parts or achieved.layout)
    return dataclasses.replace(spaces, has_goals=bool(are_alike and owner_of(env, METHOD) is not None))


class RewardOrder(Order):
    """Its arguments are the achieved and the desired goals [B, ...]. It gives rewards [B], or the text of an error."""

    @property
    def copies(self) -> int:
        return 1

    def carry_out(self, env: Any) -> Answer:
        compute, (achieved, desired) = getattr(owner_of(env, METHOD), METHOD), self.arguments

        def singly(rows: range) -> np.ndarray:
            return np.array([np.ravel(compute(achieved[row], desired[row], {})).item() for row in rows], np.float64)

        with contextlib.suppress(Exception):  # not every env's takes a batch
            rewards = np.asarray(compute(achieved, desired, np.array([{}] * len(achieved))), np.float64)
            some = range(0, len(achieved), -(-len(achieved) // _COMPARED))
            if rewards.size == len(achieved) and np.allclose(rewards.ravel()[some], singly(some)):
                return Answer(rewards.ravel(), False)
        try:
            return Answer(singly(range(len(achieved))), False)
        except Exception as error:
            return Answer(one_line(error), False)
