"""The training loop."""

import dataclasses
import math
import time
from pathlib import Path
from typing import Any, Dict, Optional, Sequence, Tuple

from trpo_kfac.agents.policy import Policy
from trpo_kfac.messages.errors import InputError, RunError
from trpo_kfac.messages.notes import say
from trpo_kfac.rollouts.collector import Collector
from trpo_kfac.rollouts.episodes import Episode
from trpo_kfac.rundir import folder
from trpo_kfac.rundir.logs import Logs
from trpo_kfac.training.advice import Adviser, first_batch_warnings
from trpo_kfac.training.base_learner import BaseLearner
from trpo_kfac.training.columns import with_own_columns
from trpo_kfac.training.display import Display
from trpo_kfac.training.evaluator import Evaluator
from trpo_kfac.training.results import Callback, Iteration, RunResult
from trpo_kfac.training.saver import Saver
from trpo_kfac.training.steering import Steering
from trpo_kfac.training.stopping import StopRequests
from trpo_kfac.training.tally import Tally

PATIENCE = 10  # iterations in a row with non-finite steps, before the run gives up


@dataclasses.dataclass
class Loop:
    path: Path
    learner: BaseLearner
    collector: Collector
    evaluator: Optional[Evaluator]
    tally: Tally
    logs: Logs
    saver: Saver
    display: Display
    stop: StopRequests
    callbacks: Sequence[Callback]
    steering: Steering

    def __post_init__(self) -> None:
        self._config = self.learner.agent.config
        self._policy = Policy(self.learner.agent, self._config.seed)
        self._troubled = 0
        self._logged_iteration, self._is_updating = self.tally.iteration, False
        self._unlogged: Optional[Tuple[Dict[str, float], Sequence[Episode]]] = None
        self._has_warned_of_metrics = False
        self._has_told_of_masks = self.learner.agent.is_masked
        self._adviser = Adviser(self.learner)
        self._unreported_keys = set(self._config.env.info_keys)

    def run(self) -> RunResult:
        """Iterate until there is a reason to stop. The last whole iteration is saved, after a failure too."""
        self._clock_origin = time.monotonic() - self.tally.elapsed
        reason = None
        try:
            while reason is None:
                row = self._iterate()
                reason = self._reason_to_stop(row)
                if reason or self.tally.iteration % self._config.checkpoint.every == 0:
                    self._save()
        except (Exception, KeyboardInterrupt, SystemExit) as error:  # a second signal may have cut an update short
            is_whole = self._logged_iteration == self.tally.iteration
            if is_whole and (isinstance(error, Exception) or not self._is_updating):
                self._save()
            raise
        return RunResult(self.path, reason, row)

    def save_from_stuck_env(self, message: str) -> None:
        """For the watchdog's thread, while the loop's own is stuck in an env and will never come back."""
        self._log()
        self._save()
        folder.record_failure(self.path, message)

    def _iterate(self) -> Dict[str, float]:
        config, tally = self._config, self.tally
        batch = self.collector.collect()
        for warning in first_batch_warnings(config, self.learner.agent.spaces, batch) if not tally.iteration else ():
            say(f"warning: {warning}")
        goes_on = tally.timesteps + batch.rewards.size < config.steps
        meanwhile = self.collector.collect_ahead if goes_on else None
        self._is_updating = True
        stats = self.learner.update(batch, tally.timesteps / config.steps, meanwhile)
        if self.learner.agent.is_masked and not self._has_told_of_masks:
            self._has_told_of_masks = True
            self.display.say("The env's action masks are in use (env.action_mask).")
        tally.add(batch.rewards.size, batch.episodes)
        row = {**tally.columns(config.env.info_keys), **stats}
        self._unlogged, self._is_updating = (row, batch.episodes), False
        try:
            if self.evaluator:
                row.update(self.evaluator.columns(tally.iteration, is_last=tally.timesteps >= config.steps))
        finally:  # the iteration is whole even if its evaluation failed
            self._log()
        self.saver.consider(row)
        self.display.show(row)
        self._check_health(row)
        return row

    def _log(self) -> None:
        if self._unlogged:
            (row, episodes), self._unlogged, tally = self._unlogged, None, self.tally
            tally.elapsed = time.monotonic() - self._clock_origin
            row.update(steps_per_second=tally.timesteps / tally.elapsed, elapsed=tally.elapsed)
            self.saver.tenancy.require()
            self.logs.add(row, [(episode.score, episode.length) for episode in episodes])
            self._logged_iteration = tally.iteration

    def _check_health(self, row: Dict[str, float]) -> None:
        for key in sorted(self._unreported_keys) if row["episodes"] else ():
            if math.isnan(row[f"info_{key}"]):
                say(f"warning: no episode so far has ended with a number in info[{key!r}]. Check env.info_keys.")
            self._unreported_keys.remove(key)
        advice = self._adviser.advice(row)
        if advice:
            say(f"warning: {advice}")
        self._troubled = self._troubled + 1 if row["non_finite_steps"] or row["critic_non_finite_steps"] else 0
        if self._troubled >= PATIENCE:
            raise RunError(
                f"The {'policy' if row['non_finite_steps'] else 'critic'}'s steps were not finite in {PATIENCE} "
                "iterations in a row. None was applied. Normalise inputs and rewards, or take smaller steps."
            )

    def _reason_to_stop(self, row: Dict[str, float]) -> Optional[str]:
        config = self._config
        own: Dict[str, float] = {}
        try:
            answers = [self._call(callback, row, own) for callback in self.callbacks]
        finally:
            if own:
                row.update(own)
                self.logs.amend(row, list(own))
        reasons = {
            "target_return": config.eval.target_return is not None
            and row["eval_return_mean"] >= config.eval.target_return,
            "steps": self.tally.timesteps >= config.steps,
            "callback": any(answers),
            "signal": self.stop.signal is not None,
            "time_limit": self.stop.out_of_time(config.time_limit_minutes),
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _call(self, callback: Callback, row: Dict[str, float], own: Dict[str, float]) -> Any:
        """What the callback logs goes into `own`."""

        def log(name: str, value: float) -> None:
            if not is_open:
                raise InputError("This Iteration is over, and its row is closed. Use the one that the callback gets.")
            own[name] = with_own_columns(row, {name: value}, "A callback")[name]

        before, is_open = {**row, **own}, True
        metrics = dict(before)
        answer = callback(Iteration(metrics, self._policy, self.path, self.steering, log))
        is_open = False
        changed = [name for name, value in metrics.items() if before.get(name) is not value]
        if changed and not self._has_warned_of_metrics:
            self._has_warned_of_metrics = True
            say(
                f"warning: a callback set metrics[{changed[0]!r}], which has no effect: the row is logged already. "
                "To add a column, call iteration.log(name, value)."
            )
        return answer

    def _save(self) -> None:
        self.logs.sync()
        self.saver.save()
