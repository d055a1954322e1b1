"""Decides what goes into checkpoints, and which is the best."""

import contextlib
import copy
import math
import shutil
from pathlib import Path
from typing import Any, Dict, Mapping, Optional

from trpo_kfac.config.identity import task_settings
from trpo_kfac.config.loading import load_config, nested_values
from trpo_kfac.messages.notes import say
from trpo_kfac.rundir.checkpoint import Checkpoint, Damaged, read_checkpoint
from trpo_kfac.rundir.folder import Tenancy
from trpo_kfac.rundir.store import CheckpointStore
from trpo_kfac.training.base_learner import BaseLearner
from trpo_kfac.training.steering import Steering, stored_settings
from trpo_kfac.training.tally import Tally, holds_most_steps


class Saver:
    """A new best waits in memory for the next regular checkpoint: early in a run, every iteration is one."""

    def __init__(self, run: Path, learner: BaseLearner, tally: Tally, steering: Steering) -> None:
        self._steering = steering
        self._store, self._learner, self._tally = CheckpointStore(run), learner, tally
        self._run, self.tenancy = run, Tenancy(run)
        self._config = learner.agent.config
        self._plain_config, self._spaces = nested_values(self._config), learner.agent.spaces.to_json()
        self._column = "eval_return_mean" if self._config.eval.every else "return_mean"
        self._best: Optional[Dict[str, Any]] = None  # the column and value that made it the best
        self._unsaved_best: Optional[Checkpoint] = None
        self.saved_iteration: Optional[int] = None
        with contextlib.suppress(Damaged):
            self._take_over(read_checkpoint(self._store.best_path))

    def consider(self, row: Mapping[str, float]) -> None:
        """Keep the learner as it is now if the row's score is the best so far."""
        value, best = row[self._column], self._best
        may_be_first = self._column != "return_mean" or holds_most_steps(row)
        if math.isfinite(value) and (value >= best["value"] if best else may_be_first):
            self._best = {"column": self._column, "value": value}
            self._unsaved_best = self._snapshot(self._best)

    def save(self) -> None:
        self.tenancy.require()
        if self.saved_iteration != self._tally.iteration:
            with self._learner.saving_files(self._run):
                self._store.save(self._snapshot(None), self._config.checkpoint.keep)
            self.saved_iteration = self._tally.iteration
        if self._unsaved_best or self._best is None:  # with no score yet, the last is the best
            self._store.save_best(self._unsaved_best or self._snapshot(None))
            self._unsaved_best = None

    def _take_over(self, best: Checkpoint) -> None:
        """A best that was chosen by another score, or on another task, can't be compared. It is kept beside the new."""
        score, is_evaluated = best.state["score"], bool(self._config.eval.every)
        old, new = (task_settings(each, is_evaluated) for each in (load_config(best.config), self._config))
        if score is None or (score["column"] == self._column and old == new):
            self._best = score
            return
        kept = self._store.best_path.with_name(f"earlier_best_{best.iteration:07d}.npz")
        shutil.copyfile(self._store.best_path, kept)
        say(f"The best checkpoint so far was chosen by another score or on another task. It is kept as {kept}.")

    def _snapshot(self, score: Optional[Dict[str, Any]]) -> Checkpoint:
        learner, tally = self._learner, self._tally
        state: Dict[str, Any] = {
            "agent": learner.agent.state(),
            "learner": copy.deepcopy(learner.state()),
            "tally": tally.state(),
        }
        state.update(env_settings=stored_settings(self._steering), score=score)
        return Checkpoint(tally.iteration, tally.timesteps, self._plain_config, self._spaces, state)
