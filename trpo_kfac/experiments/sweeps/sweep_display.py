"""One progress bar for a whole sweep; plain lines where there is no terminal."""

import sys
import time
from typing import Dict, Optional

from tqdm import tqdm

from trpo_kfac.messages import say

SECONDS_BETWEEN_LINES = 30.0


class Display:
    def __init__(self, budgets: Dict[str, int], done: Dict[str, int]) -> None:
        """Steps to take and steps taken, by trial."""
        self._budgets, self._done = budgets, dict(done)
        self._started = self._said_at = time.monotonic()
        self._steps_before, self._ended, self._failed = self._steps(), 0, 0
        self._bar: Optional[tqdm] = None
        if sys.stderr.isatty():
            self._bar = tqdm(total=1.0, bar_format="{percentage:3.0f}%|{bar}| {desc}", dynamic_ncols=True)

    def advance(self, name: str, timesteps: int) -> None:
        self._done[name] = timesteps

    def end(self, name: str, outcome: str, failed: bool) -> None:
        """What it has not done, it won't do."""
        self._budgets[name] = min(self._budgets[name], self._done[name])
        self._ended, self._failed = self._ended + 1, self._failed + failed
        say(f"[{self._ended}/{len(self._budgets)}] {name}: {outcome}")

    def show(self, running: int) -> None:
        steps, total, now = self._steps(), sum(self._budgets.values()), time.monotonic()
        speed = max(0, steps - self._steps_before) / max(now - self._started, 1e-3)
        left = tqdm.format_interval((total - steps) / speed) if speed else "?"
        text = (
            f"{self._ended}/{len(self._budgets)} runs ended, {self._failed} failed, {running} running  "
            f"{speed:,.0f} steps/s  {left} left"
        )
        if self._bar is not None:
            self._bar.n = steps / (total or 1)
            self._bar.set_description_str(text)
        elif now - self._said_at >= SECONDS_BETWEEN_LINES:
            self._said_at = now
            say(f"{steps / (total or 1):.0%}  {text}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _steps(self) -> int:
        return sum(min(self._done[name], budget) for name, budget in self._budgets.items())
