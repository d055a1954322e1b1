"""Tells a sensor's readings from its sentinels and glitches, which must not set the observation's scale.

It judges by a column's distinct values, so a sentinel counts once, however often it comes.
"""

from typing import Any, Dict

import numpy as np

KEPT = 64  # distinct values of each column, evenly spaced by rank. All but the lowest and the highest are usual.
MARGIN = 5  # an outlier is further than this from the usual values, in widths of their range
FEWEST = 3  # distinct values, below which a column has no outliers


class SensorRanges:
    def __init__(self, columns: int) -> None:
        self._values = np.zeros((columns, KEPT))  # ascending, and with repeats where a column has had fewer
        self._is_empty = True
        self.low, self.high = np.zeros(columns), np.zeros(columns)
        self._margin = np.zeros(columns)
        self._has_few_values = np.ones(columns, bool)

    def update(self, rows: np.ndarray) -> np.ndarray:
        """Take in rows [B, columns]. Returns whether each column has had a value that only now proves an outlier."""
        if self._is_empty:
            self._values[:], self._is_empty = rows[0, :, None], False
            self.low[:] = self.high[:] = rows[0]
            earlier = np.zeros((0, len(self.low)))
        else:
            earlier = self._values[:, [0, -1]].T
        had_few_values = self._has_few_values.copy()
        for column in np.flatnonzero(self._brings_news(rows)):
            self._keep(column, np.concatenate([self._values[column], rows[:, column]]))
        return had_few_values & self.outliers(earlier).any(axis=0)

    def outliers(self, rows: np.ndarray) -> np.ndarray:
        return (rows < self.low - self._margin) | (rows > self.high + self._margin)

    def limited(self, rows: np.ndarray) -> np.ndarray:
        """The rows, with each outlier moved to the nearest usual value."""
        if not self.outliers(_extremes(rows)).any():
            return rows
        return np.where(self.outliers(rows), np.clip(rows, self.low, self.high), rows)

    def assume_spread(self, mean: np.ndarray, std: np.ndarray) -> None:
        """For moments that came without their values, as an imported policy's do."""
        self.load_state({"values": mean[:, None] + std[:, None] * np.linspace(-2, 2, KEPT)})

    def state(self) -> Dict[str, Any]:
        return {"values": None if self._is_empty else self._values.copy()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._is_empty = state["values"] is None
        for column, values in enumerate([] if self._is_empty else state["values"]):
            self._keep(column, values)

    def _brings_news(self, rows: np.ndarray) -> np.ndarray:
        """For each column. Sorting is slow, so it is spared where the rows can't change what is an outlier."""
        news, few = self.outliers(_extremes(rows)).any(axis=0), self._has_few_values
        seen = rows[:, few]
        news[few] = ((seen != self.low[few]) & (seen != self.high[few])).any(axis=0)
        return news

    def _keep(self, column: int, values: np.ndarray) -> None:
        values = np.unique(values)
        self._values[column] = values[np.linspace(0, len(values) - 1, KEPT).round().astype(int)]
        kept = np.unique(self._values[column])
        self._has_few_values[column] = len(kept) < FEWEST
        if len(kept) < FEWEST:
            self.low[column], self.high[column] = kept[0], kept[-1]
        else:
            self.low[column], self.high[column] = kept[1], kept[-2]
            self._margin[column] = MARGIN * max(kept[-2] - kept[1], np.diff(kept).min())


def _extremes(rows: np.ndarray) -> np.ndarray:
    return np.stack([rows.min(axis=0), rows.max(axis=0)])
