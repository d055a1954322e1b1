"""Statistics over seeds, after Agarwal et al. 2021. The last axis holds the seeds."""

from typing import Sequence, Tuple

import numpy as np

RESAMPLES = 2000
NAN = float("nan")


def trailing_mean(values: np.ndarray, window: int) -> np.ndarray:
    """The mean of each value and those before it, `window` at most."""
    sums, ends = np.concatenate([[0], np.cumsum(values)]), np.arange(1, len(values) + 1)
    return (sums[ends] - sums[np.maximum(ends - window, 0)]) / np.minimum(ends, window)


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean without the lowest and the highest quarter of the seeds, rounded down."""
    cut = scores.shape[-1] // 4
    return np.sort(scores, axis=-1)[..., cut : scores.shape[-1] - cut].mean(axis=-1)


def resampled(count: int, stream: int = 0) -> np.ndarray:
    """[RESAMPLES, count]: how often each seed is drawn, over `count`. Always the same, so reports repeat."""
    return np.random.default_rng([count, stream]).multinomial(count, np.full(count, 1 / count), RESAMPLES) / count


def mean_interval(scores: np.ndarray) -> np.ndarray:
    """[2, ...]: the 95 % percentile bootstrap interval of the mean. NaN for a single seed."""
    if scores.shape[-1] < 2:
        return np.full((2, *scores.shape[:-1]), NAN)
    return np.percentile(scores @ resampled(scores.shape[-1]).T, [2.5, 97.5], axis=-1)


def probability_of_improvement(tasks: Sequence[Tuple[np.ndarray, np.ndarray]]) -> Tuple[float, float, float]:
    """P(x > y) + P(x = y) / 2 for a random seed of each, as a mean over tasks, and its 95 % interval.

    The seeds of each method on each task are resampled apart. There is no interval if any has a single seed.
    """
    wins = [(np.sign(x[:, None] - y[None, :]) + 1) / 2 for x, y in tasks]
    estimate = float(np.mean([table.mean() for table in wins]))
    if any(1 in table.shape for table in wins):
        return estimate, NAN, NAN
    draws = [
        ((resampled(len(table), 2 * task) @ table) * resampled(table.shape[1], 2 * task + 1)).sum(axis=1)
        for task, table in enumerate(wins)
    ]
    low, high = np.percentile(np.mean(draws, axis=0), [2.5, 97.5])
    return estimate, float(low), float(high)
