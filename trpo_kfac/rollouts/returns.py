"""Returns and advantages. The first axis is time."""

from typing import Optional

import numpy as np

EXPLAINED_DECAY = 0.9


def discount(rewards: np.ndarray, gamma: float) -> np.ndarray:
    """y[t] = x[t] + gamma * y[t + 1] along the first axis, within one episode."""
    from scipy.signal import lfilter  # it takes half a second to import, so training does without it

    return lfilter([1.0], [1.0, -gamma], np.asarray(rewards, np.float64)[::-1], axis=0)[::-1]


def gae(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    ends: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al. 2016). All arrays are [T] or [T, N].

    A[t] = r[t] + gamma * next_values[t] - values[t] + gamma * lambda * A[t + 1], where the last term is
    dropped at `ends` of either kind. `next_values[t]` is the value of the observation that step t led to:
    0 after a true end, and that of the last real observation at a time limit.
    """
    advantages = np.asarray(rewards, np.float64) + gamma * np.asarray(next_values, np.float64) - values
    carry = gamma * gae_lambda * np.logical_not(ends)
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += carry[t] * advantages[t + 1]
    return advantages


def explained_variance(predictions: np.ndarray, targets: np.ndarray) -> float:
    """1 - Var[targets - predictions] / Var[targets]: 1 is perfect, 0 is no better than a constant.

    NaN if the targets are constant.
    """
    targets = np.asarray(targets, np.float64)
    variance = targets.var()
    return float(1 - (targets - predictions).var() / variance) if variance > 0 else float("nan")


class RunningExplainedVariance:
    """As `explained_variance`, with both variances averaged over the latest batches.

    One batch's can mislead. If it holds no episode's start or end, its targets may hardly vary at all.
    """

    def __init__(self) -> None:
        self.variances = np.zeros(2)  # of the errors, and of the targets

    def update(self, predictions: np.ndarray, targets: np.ndarray) -> float:
        """Add a batch, and return the explained variance so far."""
        self.variances = EXPLAINED_DECAY * self.variances + [(targets - predictions).var(), targets.var()]
        of_errors, of_targets = self.variances
        return float(1 - of_errors / of_targets) if of_targets > 0 else float("nan")


def standardize(values: np.ndarray, floor: float = 0.0, spread: Optional[float] = None) -> np.ndarray:
    """(values - mean) / (spread + floor); zeros where the values differ by no more than rounding.

    By default, `spread` is their standard deviation.
    """
    std = values.std()
    differ = std > 1e-7 * np.abs(values).max()
    return (values - values.mean()) / ((spread or std) + floor) if differ else np.zeros_like(values)
