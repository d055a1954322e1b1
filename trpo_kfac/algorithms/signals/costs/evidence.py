"""An upper confidence bound on an episode's mean cost, by betting.

If the true mean is m or more, and no episode costs more than w, then for each stake s from 0 to 1 the product of
1 + s (m - cost) / (w - m) over the episodes is not expected to grow. So it ever reaches 1 / risk only with a
probability of `risk`, however often it is looked at. The bound is the least m for which it has.
"""

from typing import Sequence

import numpy as np
from scipy.special import logsumexp

STAKES = 0.5 ** np.arange(10)  # the largest suits steady costs, and the small ones noisy costs
WEIGHTS = STAKES / STAKES.sum()
BISECTIONS = 50


def upper_bound(costs: Sequence[float], worst: float, risk: float, repeats: float = 1.0) -> float:
    """It allows for episodes as costly as `worst` that the sample has missed.

    With `repeats`, it is the bound that a sample of that many times the size would give, if it were like this one.
    """
    values, counts = np.unique(costs, return_counts=True)
    worst = max(worst, float(values[-1]))
    low, high = float(np.mean(costs)), worst
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        if not low < middle < high:
            break
        factors = 1 - STAKES[:, None] + STAKES[:, None] * (worst - values) / (worst - middle)
        with np.errstate(divide="ignore"):  # the whole stake is lost on the worst episode
            log_wealth = logsumexp(repeats * (np.log(factors) @ counts), b=WEIGHTS)
        if log_wealth >= -np.log(risk):
            high = middle
        else:
            low = middle
    return high
