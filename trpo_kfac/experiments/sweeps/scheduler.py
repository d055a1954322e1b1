"""Starts trials as the machines have room, follows each to its end, and shows their progress."""

import collections
import contextlib
import dataclasses
import math
import sys
import time
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Set

from tqdm import tqdm

from trpo_kfac.experiments.sweeps.jobs import Job, Status
from trpo_kfac.experiments.sweeps.machines import Machines
from trpo_kfac.messages import InputError, say, short_score
from trpo_kfac.storage import trial_records
from trpo_kfac.storage.logs.table_readers import last_row, live_timesteps
from trpo_kfac.storage.trial_records import Trial
from trpo_kfac.storage.verdicts import NOT_MET, meets_its_limit
from trpo_kfac.training.stopping import StopRequests, exception_for

POLL_SECONDS = 0.1
MOST_LOSSES = 3  # of one trial's node, with no progress between them


class Guide:
    """Has a say in the trials. This one leaves them as they are, as a sweep does."""

    name = "sweep"

    def prepared(self, trial: Trial) -> Trial:
        """The trial with the settings that it starts with."""
        return trial

    def is_hopeless(self, trial: Trial, status: Status) -> bool:
        return False

    def ended(self, trial: Trial, failure: Optional[str]) -> None:
        """Not called for a trial that a signal has stopped."""


class _Running(NamedTuple):
    trial: Trial
    job: Job
    threads: int


@dataclasses.dataclass
class Scheduler:
    out: Path
    trials: List[Trial]
    machines: Machines
    jobs: Optional[int]
    guide: Guide

    def __post_init__(self) -> None:
        self._waiting = collections.deque(self.trials)
        self._running: List[_Running] = []
        self._pruned: Set[str] = set()
        self._failures: Dict[str, str] = {}
        self._losses: Dict[object, int] = collections.Counter()
        self._threads = self.machines.threads_each(len(self.trials), self.jobs)
        budgets = {trial.name: trial.config.steps for trial in self.trials}
        self._display = Display(budgets, {name: live_timesteps(self.out / name) for name in budgets})

    def run(self) -> Dict[str, str]:
        with StopRequests() as stop, contextlib.closing(self._display):
            try:
                while self._running or (self._waiting and stop.signal is None):
                    if stop.signal is None:
                        self._start_what_fits()
                    time.sleep(POLL_SECONDS)
                    for running in list(self._running):
                        self._follow(running, interrupt=stop.signal is not None)
                    self._display.show(len(self._running))
            finally:
                for running in self._running:
                    running.job.close()
        if stop.signal is not None:
            say(f"The {self.guide.name} has stopped. The same command resumes it.")
            raise exception_for(stop.signal)
        return self._failures

    def _start_what_fits(self) -> None:
        while self._waiting:
            threads = self._waiting[0].settings.get("threads") or self._threads
            if not self.machines.has_room([running.threads for running in self._running], threads, self.jobs):
                return
            trial = self._waiting.popleft()
            try:
                trial = self.guide.prepared(trial)
                job = self.machines.start(self.out / trial.name, trial.settings, threads)
            except InputError as error:
                self._end(trial, Status(0, True, str(error)), interrupt=False)
            else:
                self._running.append(_Running(trial, job, threads))

    def _follow(self, running: _Running, interrupt: bool) -> None:
        trial, job, _ = running
        if interrupt or trial.name in self._pruned:
            job.interrupt()
        status = job.poll()
        self._display.advance(trial.name, status.timesteps)
        if not status.ended:
            if not (interrupt or trial.name in self._pruned) and self.guide.is_hopeless(trial, status):
                self._pruned.add(trial.name)
            return
        self._running.remove(running)
        job.close()
        place = trial.name, live_timesteps(self.out / trial.name)
        self._losses[place] += status.lost
        if status.lost and self._losses[place] < MOST_LOSSES:
            say(f"warning: {trial.name} lost its node or worker, and resumes from its last checkpoint.")
            self._waiting.appendleft(trial)
        else:
            self._end(trial, status, interrupt)

    def _end(self, trial: Trial, status: Status, interrupt: bool) -> None:
        if not interrupt:
            self.guide.ended(trial, status.failure)
        if status.failure:
            self._failures[trial.name] = status.failure
            trial_records.write_record(self.out, trial, status.failure)
            outcome = f"failed. {status.failure}"
        else:
            row = last_row(self.out / trial.name)
            word = "finished" if trial_records.reached_its_end(trial.config, row) else "stopped"
            word = "pruned" if trial.name in self._pruned else word
            outcome = f"{word} after {status.timesteps:,} steps, return {short_score(row.get('return_mean', math.nan))}"
            outcome += f", rating {row['rating']:.0f}" if "rating" in row else ""
            score = row.get("eval_return_mean", math.nan)
            outcome += f", evaluation {short_score(score)}" if math.isfinite(score) else ""
            if not meets_its_limit(trial.config, row):
                outcome += f", {NOT_MET}"
        self._display.end(trial.name, outcome, bool(status.failure))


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
