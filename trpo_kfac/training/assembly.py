"""Builds the parts of a run, in an order that finds bad input before anything is written."""

import contextlib
import dataclasses
import shlex
from pathlib import Path
from typing import Callable, List, NamedTuple, Optional, Sequence

import threadpoolctl

from trpo_kfac.agents.agent import Agent
from trpo_kfac.config.changes import changes
from trpo_kfac.config.identity import TASK_KEYS, differing_keys
from trpo_kfac.config.loading import load_config
from trpo_kfac.config.schema import Config
from trpo_kfac.graph.chunks import keep_freed_memory
from trpo_kfac.graph.network import Network
from trpo_kfac.kfac.package import require_package
from trpo_kfac.messages.errors import RESUME_ADVICE, InputError, RunError, gist
from trpo_kfac.messages.notes import say
from trpo_kfac.playback.recording import configured_writers
from trpo_kfac.rollouts.collector import Collector
from trpo_kfac.rundir import folder
from trpo_kfac.rundir.checkpoint import Checkpoint
from trpo_kfac.rundir.curve import draw_curve
from trpo_kfac.rundir.logs import Logs
from trpo_kfac.training.base_learner import BaseLearner
from trpo_kfac.training.briefing import briefing
from trpo_kfac.training.display import Display
from trpo_kfac.training.environments import Environments
from trpo_kfac.training.evaluator import Evaluator
from trpo_kfac.training.garbage import without_collection
from trpo_kfac.training.learner import Learner
from trpo_kfac.training.loop import Loop
from trpo_kfac.training.memory import require_batch_memory
from trpo_kfac.training.recorder import Recorder
from trpo_kfac.training.replay_learner import ReplayLearner
from trpo_kfac.training.results import Callback, RunResult
from trpo_kfac.training.saver import Saver
from trpo_kfac.training.steering import Steering, restore_settings
from trpo_kfac.training.stopping import StopRequests, exception_for
from trpo_kfac.training.tally import Tally

_ENDINGS = {
    "steps": "Finished",
    "target_return": "Reached eval.target_return",
    "callback": "Stopped by a callback",
    "signal": "Stopped by a signal",
    "time_limit": "Stopped at time_limit_minutes",
}


class Start(NamedTuple):
    weights: Optional[Checkpoint]  # gives the agent
    resumed: Optional[Checkpoint]  # gives the rest of the learner


@dataclasses.dataclass
class Run:
    config: Config
    envs: Environments
    stop: StopRequests
    callbacks: Sequence[Callback]
    progress: bool

    def __post_init__(self) -> None:
        self._steering = Steering(self.envs.training)

    def execute(self, start: Start, claim_folder: Callable[[], Path]) -> RunResult:
        """`claim_folder` is called once nothing is left to refuse."""
        with contextlib.ExitStack() as stack:
            with without_collection():
                learner, tally = self._learner(stack), Tally()
            self._restore(start, learner, tally)
            if start.resumed:
                restore_settings(self._steering, start.resumed.state.get("env_settings", []))
            path = claim_folder()
            if start.resumed:
                learner.load_files(path, self._changed_keys(start))
            with self.stop:
                result = self._train(path, learner, tally, start)
        if self.stop.signal is not None:
            raise exception_for(self.stop.signal)
        return result

    def _learner(self, stack: contextlib.ExitStack) -> BaseLearner:
        if self.config.kfac.engine == "package":
            require_package()
        agent = Agent(self.config, self.envs.training.spaces)
        stack.callback(agent.runtime.close)
        if agent.has_images:
            keep_freed_memory()
        stack.enter_context(threadpoolctl.threadpool_limits(agent.threads, "blas"))
        units = max(_hidden_units(parameters.network) for parameters in agent.parameters.values())
        require_batch_memory(self.config, agent.spaces, units)
        if self.config.record.every:
            configured_writers(agent)
        return stack.enter_context(contextlib.closing(ReplayLearner(agent) if self.config.replays else Learner(agent)))

    def _restore(self, start: Start, learner: BaseLearner, tally: Tally) -> None:
        if start.weights:
            whole = start.resumed or self.config.init_parts == "all"
            (learner.agent.load_state if whole else learner.agent.load_normalizers)(start.weights.state["agent"])
            learner.agent.has_values = True  # critics that an import lacks are trained from their first weights
        if start.resumed:
            learner.load_state(start.resumed.state["learner"])
            tally.load_state(start.resumed.iteration, start.resumed.timesteps, start.resumed.state["tally"])
            if set(self._changed_keys(start)) & set(TASK_KEYS):
                tally.forget_episodes()

    def _changed_keys(self, start: Start) -> List[str]:
        """A moved file of the user's is no change, if it defines the same name."""
        if not (start.resumed and start.resumed.iteration):
            return []
        old = load_config(start.resumed.config)
        moved = [change.name for change in changes(old, self.config) if change.is_move]
        return [name for name in differing_keys(old, self.config) if name not in moved]

    def _train(self, path: Path, learner: BaseLearner, tally: Tally, start: Start) -> RunResult:
        config, envs = self.config, self.envs.training
        self._say(f"Training {config.algo} on {config.env.id} ({envs.num_envs} x {envs.backend}) into {path}")
        self._say(briefing(config, envs.spaces))
        saver = Saver(path, learner, tally, self._steering)
        saver.saved_iteration = start.resumed.iteration if start.resumed else None
        try:
            result = self._loop(path, learner, tally, saver, self._changed_keys(start))
        except (OSError, RunError, InputError) as error:
            saver.tenancy.require()
            if isinstance(error, OSError):
                if error.errno is None or (error.filename and str(path) not in str(error.filename)):
                    raise
                raise RunError(f"Can't write to {path}: {error.strerror}.{_how_to_resume(path, saver)}") from error
            folder.record_failure(path, gist(str(error)))
            if isinstance(error, InputError):  # it would only come again
                raise
            raise RunError(f"{error}{_how_to_resume(path, saver)}") from error
        ending = f"{_ENDINGS[result.reason]} after {tally.timesteps:,} steps in {tally.elapsed:,.1f} s."
        self._say(ending + _how_to_resume(path, saver) * (result.reason in ("signal", "time_limit")))
        return result

    def _loop(self, path: Path, learner: BaseLearner, tally: Tally, saver: Saver, changed: List[str]) -> RunResult:
        config, agent = self.config, learner.agent
        folder.record_start(path, config, self.envs.training.backend, tally.iteration, changed)
        with contextlib.ExitStack() as stack:
            stack.callback(self._draw, path, tally, saver.tenancy)
            logs = Logs(path, config.env.id, tally.start_time, tally.iteration, tally.episodes)
            stack.callback(logs.close)
            for watchdog in self.envs.watchdogs():
                watchdog.should_hurry = lambda: (
                    self.stop.signal is not None or self.stop.out_of_time(config.time_limit_minutes)
                )
            try:
                collector = Collector(config, self.envs.training, learner.actor(self.envs.training), tally.timesteps)
            finally:
                saver.save()
            evaluator = Evaluator(agent, self.envs.evaluation) if self.envs.evaluation else None
            recorder = Recorder(agent, self.envs.viewed, path) if self.envs.viewed else None
            callbacks: Sequence[Callback] = [recorder, *self.callbacks] if recorder else self.callbacks
            display = stack.enter_context(contextlib.closing(Display(config.steps, tally.timesteps, self.progress)))
            loop = Loop(
                path, learner, collector, evaluator, tally, logs, saver, display, self.stop, callbacks, self._steering
            )
            for watchdog in self.envs.watchdogs():
                watchdog.before_exit = loop.save_from_stuck_env
            result = loop.run()
        return result

    def _draw(self, path: Path, tally: Tally, tenancy: folder.Tenancy) -> None:
        try:
            if tally.iteration and tenancy.holds():
                draw_curve(path, f"{self.config.algo.rpartition(':')[2]} on {self.config.env.id.rpartition(':')[2]}")
        except OSError as error:
            say(f"warning: curve.png could not be written: {error.strerror}.")

    def _say(self, text: str) -> None:
        if self.progress:
            say(text)


def _hidden_units(network: Network) -> int:
    """For one row of a batch."""
    return sum(call.outputs.shape[1:].num_elements() or 0 for layer in network.layers for call in layer.calls)


def _how_to_resume(path: Path, saver: Saver) -> str:
    advice = f"To go on: trpo-kfac resume {shlex.quote(str(path))}"
    if saver.saved_iteration is None:
        return f" No checkpoint was written. {advice}"
    return f"{RESUME_ADVICE}{saver.saved_iteration}. {advice}"
