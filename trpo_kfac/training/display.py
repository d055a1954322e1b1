"""A progress bar on a terminal; plain lines anywhere else."""

import math
import sys
import time
from typing import Mapping, Optional

from tqdm import tqdm

from trpo_kfac.messages.notes import say

SECONDS_BETWEEN_LINES = 5.0


class Display:
    def __init__(self, total: int, done: int, enabled: bool) -> None:
        self._total, self._enabled = total, enabled
        self._bar: Optional[tqdm] = None
        self._unsaid: Optional[str] = None
        self._said_at = -math.inf
        self._evaluation = ""
        self._gamma = math.inf
        if enabled and sys.stderr.isatty():
            layout = "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(total=total, initial=min(done, total), bar_format=layout, dynamic_ncols=True, miniters=1)

    def show(self, row: Mapping[str, float]) -> None:
        done, speed = min(row["timesteps"], self._total), row["steps_per_second"]
        if math.isfinite(row.get("eval_return_mean", math.nan)):
            self._evaluation = f" eval {_number(row['eval_return_mean'], '.1f')}"
        if row["gamma"] > self._gamma:
            self.say(f"The return stands still, so gamma is now {row['gamma']:.5g}.")
        self._gamma = row["gamma"]
        text = (
            f"return {_number(row['return_mean'], '.1f')}{self._evaluation}  "
            f"expl.var {_number(row['explained_variance'], '.2f')}  KL {_number(row['kl'], '.4f')}  "
            f"{speed:,.0f} steps/s  {tqdm.format_interval((self._total - done) / speed)} left"
        )
        if self._bar is not None:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(done - self._bar.n)
        elif self._enabled:
            self._unsaid = f"{row['timesteps']:>{len(f'{self._total:,}')},}/{self._total:,} steps  {text}"
            if time.monotonic() - self._said_at >= SECONDS_BETWEEN_LINES:
                self._flush()

    def say(self, text: str) -> None:
        if self._enabled:
            say(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._flush()

    def _flush(self) -> None:
        if self._unsaid:
            say(self._unsaid)
        self._unsaid, self._said_at = None, time.monotonic()


def _number(value: float, layout: str) -> str:
    return format(value, layout) if math.isfinite(value) else "-"
