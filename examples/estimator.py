"""Advantages of your own: n-step returns in place of GAE.

trpo-kfac train env.id=CartPole-v1 rollout.estimator=examples/estimator.py:n_step
"""

import numpy as np

STEPS = 8


def n_step(
    rewards: np.ndarray, values: np.ndarray, next_values: np.ndarray, ends: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """The discounted sum of the next STEPS errors, up to the end of the episode or of the batch. Arrays are [T, N]."""
    errors = rewards + gamma * next_values - values
    advantages = errors.copy()
    for _ in range(STEPS - 1):
        advantages[:-1] = errors[:-1] + gamma * np.where(ends[:-1], 0, advantages[1:])
    return advantages
