"""One run, from top to bottom. Bad input is found before anything is written, and before TensorFlow where it can be."""

import contextlib
import gc
from typing import TYPE_CHECKING, Callable, Optional, Sequence, Tuple

import threadpoolctl

from trpo_kfac.agents.collector import Collector
from trpo_kfac.config import Config, flat_values
from trpo_kfac.config.code import trust
from trpo_kfac.envs.python.watchdog import StoppedMidway
from trpo_kfac.envs.resolver import observed_spaces
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.envs.step_counts import counting_steps
from trpo_kfac.rollouts.trajectory import Trajectory
from trpo_kfac.storage.logs.columns import Metrics
from trpo_kfac.storage.logs.table_readers import last_row
from trpo_kfac.storage.trial_records import has_its_target_return, reached_its_target
from trpo_kfac.system.cores import thread_count
from trpo_kfac.training.callbacks.chain import CallbackChain
from trpo_kfac.training.callbacks.features import open_stored_callbacks
from trpo_kfac.training.callbacks.notices import check_first_batch
from trpo_kfac.training.checkpoints import RunState
from trpo_kfac.training.console.display import Display
from trpo_kfac.training.ending import explain_return
from trpo_kfac.training.environments import Environments, evaluation_columns, open_training_envs, with_side_envs
from trpo_kfac.training.final_evaluation import evaluate_at_the_end
from trpo_kfac.training.results import Callback, RunResult
from trpo_kfac.training.run_writer import RunWriter
from trpo_kfac.training.start import Start, progress_at
from trpo_kfac.training.stopping import StopRequests

if TYPE_CHECKING:
    from trpo_kfac.algorithms.learner import Learner


def run_training(start: Start, callbacks: Sequence[Callback], progress: bool) -> RunResult:
    """Sets up a new or a resumed run, trains it, and gives it its final evaluation."""
    with contextlib.ExitStack() as stack:
        step_counts = stack.enter_context(counting_steps())

        # Open the envs. Their spaces and first frames decide the last defaults.
        training = stack.enter_context(open_training_envs(start.config, start.factory, start.iteration))
        spaces = training.spaces if start.resumed else observed_spaces(training)
        config = start.resolve(spaces)
        envs = stack.enter_context(with_side_envs(training, config, start.factory, start.iteration))

        # Build the learner, and give it what a checkpoint holds.
        learner = _build_learner(config, start.learner_spaces(config, training.spaces))
        stack.callback(learner.close)
        stack.enter_context(
            threadpoolctl.threadpool_limits({"blas": learner.agent.threads, "openmp": thread_count(config.threads)})
        )
        state = RunState(learner, training, open_stored_callbacks(learner, envs, stack))
        changed = state.restore(start)
        if not start.weights:
            learner.learn_before_playing(progress)
        for callback in state.stored_callbacks.values():
            callback.begin()
        display = Display(config, state.counters.timesteps, progress)
        chain = CallbackChain(state, envs, display, callbacks)

        # Nothing is left to refuse, so claim the folder.
        path = stack.enter_context(start.claim_folder())
        trust.remember(flat_values(config))
        has_all_files = not start.resumed or learner.load_files(path, start.resumed.state["learner"], changed)
        display.begin(learner, training, spaces, path)
        writer = RunWriter(path, state, start.resumed)
        command = start.command(learner, training.backend, changed, has_all_files)
        with StopRequests() as stop, writer.opened(command, step_counts), display:
            reason, row = _train(state, envs, writer, chain, stop)
            reason = evaluate_at_the_end(learner, envs, start.factory, writer, stop, reason, row)
            explanation = explain_return(state, envs, start.factory, path, stop, reason, row)
        for callback in state.stored_callbacks.values():
            callback.report()
        result = RunResult(path, reason, row, start.factory, state.snapshot().for_playing())
        display.end(result, state.counters, writer.how_to_resume(), chain.adviser.faults(row), explanation)
    stop.raise_if_signalled()
    return result


def _train(
    state: RunState, envs: Environments, writer: RunWriter, chain: CallbackChain, stop: StopRequests
) -> Tuple[str, Metrics]:
    """Trains until there is a reason to stop, and saves. Returns that reason, and the last row."""
    config = state.learner.config
    if state.counters.timesteps >= config.steps:
        return "steps", last_row(writer.path)
    for watchdog in envs.watchdogs():
        watchdog.should_hurry = lambda: stop.reason(config.time_limit_minutes) is not None
    try:
        collector = Collector(config, envs.training, state.learner.actor(envs.training), state.counters.timesteps)
        writer.begin()
        if not state.counters.iteration:
            state.learner.agent.forget_episode_length()  # `init_from` may have brought that of another env
        stop.start_clock()
        for watchdog in envs.watchdogs():
            watchdog.before_exit = writer.save_from_stuck_env
        while True:
            reason, row = _iterate(state, collector, envs, writer, chain)
            reason = reason or stop.reason(config.time_limit_minutes)
            if reason:
                writer.save()
                return reason, row
            writer.save_if_due()
    except StoppedMidway:
        writer.save()
        return stop.reason(config.time_limit_minutes) or "signal", last_row(writer.path)


def _iterate(
    state: RunState, collector: Collector, envs: Environments, writer: RunWriter, chain: CallbackChain
) -> Tuple[Optional[str], Metrics]:
    """Collects a batch, learns from it, logs, and calls the callbacks. Returns any reason to stop, and the row."""
    learner = state.learner
    counters = state.counters
    batch = collector.collect()
    if not counters.iteration:
        check_first_batch(learner.config, learner.agent.spaces, batch)
    chain.adviser.watch(batch)

    is_last = counters.timesteps + batch.rewards.size >= learner.config.steps
    writer.is_updating = True
    row = _learn(state, batch, None if is_last else collector.collect_ahead)

    with writer.logging(row, batch.episodes):  # the iteration is logged even if its evaluation fails
        for callback in state.stored_callbacks.values():
            row.update(callback.evaluate(counters.iteration, is_last))
        if envs.evaluation:
            row.update(evaluation_columns(learner.agent, envs.evaluation, counters.iteration, is_last))

    wants_to_stop = chain.call(row, writer.path, writer.amend)
    if not is_last and (wants_to_stop or has_its_target_return(learner.config, row)):
        for callback in state.stored_callbacks.values():
            writer.amend(row, callback.before_early_stop(counters.iteration))
    return _reason_to_stop(learner.config, row, is_last, wants_to_stop), row


def _learn(state: RunState, batch: Trajectory, collect_ahead: Optional[Callable[[], None]]) -> Metrics:
    """Updates the learner on one batch, and returns the iteration's row."""
    progress = progress_at(state.counters.timesteps, state.learner.config.steps, state.learner.inherited_steps)
    scored = batch
    for callback in state.stored_callbacks.values():
        scored = callback.before_update(scored)
    stats = state.learner.update(scored, progress, collect_ahead)
    state.counters.add(batch.rewards.size, batch.episodes)
    row = state.counters.columns(state.learner.config)
    for callback in state.stored_callbacks.values():
        row.update(callback.after_update(state.counters.timesteps))
    return {**row, **stats}


def _build_learner(config: Config, spaces: Spaces) -> "Learner":
    """Imports TensorFlow and builds the graph. Their objects all stay, so garbage collection would only slow that."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        from trpo_kfac.algorithms.learner import make_learner

        return make_learner(config, spaces)
    finally:
        if was_enabled:
            gc.enable()


def _reason_to_stop(config: Config, row: Metrics, is_last: bool, callback_wants_it: bool) -> Optional[str]:
    if reached_its_target(config, row):
        return "target_return"
    return "steps" if is_last else "callback" if callback_wants_it else None
