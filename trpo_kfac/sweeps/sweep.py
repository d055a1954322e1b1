"""Runs trials until each has ended. Run again, it goes on from whatever its folder holds."""

import collections
import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence

from trpo_kfac.cluster.ray_cluster import LOCAL
from trpo_kfac.config.imports import anchored
from trpo_kfac.envs.factory import require_known
from trpo_kfac.messages.errors import InputError, RunError
from trpo_kfac.messages.notes import say
from trpo_kfac.rundir import folder, trial_records
from trpo_kfac.rundir.store import CheckpointStore
from trpo_kfac.rundir.tables import last_row, live_timesteps
from trpo_kfac.rundir.trial_records import Trial
from trpo_kfac.sweeps import folders
from trpo_kfac.sweeps.display import Display
from trpo_kfac.sweeps.jobs import Job, Status
from trpo_kfac.sweeps.machines import Machines, open_machines
from trpo_kfac.training.stopping import StopRequests, exception_for

POLL_SECONDS = 0.1
MOST_LOSSES = 3  # of one trial's node, with no progress between them


class Outcome(NamedTuple):
    trials: List[Trial]
    failures: Dict[str, str]  # why, by trial

    def require_success(self, out: Path) -> None:
        if self.failures:
            lines = "".join(f"\n  {name}: {why}" for name, why in sorted(self.failures.items()))
            raise RunError(
                f"{len(self.failures)} of {len(self.trials)} runs failed:{lines}\n"
                f"Each has a .log beside its folder in {out}. The same command tries them again."
            )


def sweep(trials: Sequence[Trial], out: Path, jobs: Optional[int] = None, ray: Optional[str] = None) -> Outcome:
    """SIGINT and SIGTERM save the running trials, and then raise KeyboardInterrupt and SystemExit."""
    folders.require_usable(out)
    configs = [trial.config for trial in trials]
    if ray in (None, LOCAL):  # elsewhere, an env may be installed on the other nodes alone
        for config in {config.env.id: config for config in configs}.values():
            require_known(anchored(config).env)
    folders.with_stored_names(out, trials)  # refuses before a cluster is started; what counts is read under the lock
    most_threads = max(config.threads or 1 for config in configs)
    with open_machines(ray, jobs, most_threads) as machines, folder.locked(out):
        trials = folders.with_stored_names(out, trials)
        for trial in trials:
            changed = folder.changed_keys(out / trial.name)
            if changed:
                raise InputError(
                    f"{out / trial.name} was resumed with another {', '.join(changed)}, so it is no longer this "
                    "sweep's trial. Move it away, and the sweep trains that trial anew."
                )
        waiting = [trial for trial in trials if not is_finished(out, trial)]
        say(f"{len(trials)} runs in {out}: {len(trials) - len(waiting)} finished already, {len(waiting)} to do.")
        try:
            for trial in trials:
                trial_records.write_record(out, trial)
            return Outcome(trials, _Scheduler(out, waiting, machines, jobs).run() if waiting else {})
        except OSError as error:
            raise RunError(f"The sweep can't go on: {error}. Put that right, and run the same command.") from error


def is_finished(out: Path, trial: Trial) -> bool:
    run = out / trial.name
    row = last_row(run)
    if not trial_records.reached_its_end(trial.config, row):
        return False
    store = CheckpointStore(run)
    if store.best_path.exists() and not store.numbered():  # the best is saved second, so the user removed the others
        return True
    checkpoint = store.last_good()
    return checkpoint is not None and checkpoint.iteration == row["iteration"]


class _Running(NamedTuple):
    trial: Trial
    job: Job
    threads: int


@dataclasses.dataclass
class _Scheduler:
    out: Path
    trials: List[Trial]
    machines: Machines
    jobs: Optional[int]

    def __post_init__(self) -> None:
        self._waiting = collections.deque(self.trials)
        self._running: List[_Running] = []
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
            say("The sweep has stopped. The same command goes on from here.")
            raise exception_for(stop.signal)
        return self._failures

    def _start_what_fits(self) -> None:
        while self._waiting:
            threads = self._waiting[0].settings.get("threads") or self._threads
            if not self.machines.has_room([running.threads for running in self._running], threads, self.jobs):
                return
            trial = self._waiting.popleft()
            try:
                job = self.machines.start(self.out / trial.name, trial.settings, threads)
            except InputError as error:
                self._end(trial, Status(0, True, str(error)))
            else:
                self._running.append(_Running(trial, job, threads))

    def _follow(self, running: _Running, interrupt: bool) -> None:
        trial, job, _ = running
        if interrupt:
            job.interrupt()
        status = job.poll()
        self._display.advance(trial.name, status.timesteps)
        if not status.ended:
            return
        self._running.remove(running)
        job.close()
        place = trial.name, live_timesteps(self.out / trial.name)
        self._losses[place] += status.lost
        if status.lost and self._losses[place] < MOST_LOSSES:
            say(f"warning: {trial.name} lost its node or worker, and goes on from its last checkpoint.")
            self._waiting.appendleft(trial)
        else:
            self._end(trial, status)

    def _end(self, trial: Trial, status: Status) -> None:
        if status.failure:
            self._failures[trial.name] = status.failure
            trial_records.write_record(self.out, trial, status.failure)
            outcome = f"failed. {status.failure}"
        else:
            row = last_row(self.out / trial.name)
            word = "finished" if trial_records.reached_its_end(trial.config, row) else "stopped"
            outcome = f"{word} after {status.timesteps:,} steps, return {row.get('return_mean', float('nan')):,.1f}"
        self._display.end(trial.name, outcome, bool(status.failure))
