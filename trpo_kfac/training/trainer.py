"""One run, from top to bottom. Bad input is found before anything is written, and before TensorFlow where it can be."""

import contextlib
import gc
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterator, Optional, Sequence, Tuple

import threadpoolctl

from trpo_kfac.agents.collector import Collector
from trpo_kfac.config import Config, flat_values
from trpo_kfac.config.code import trust
from trpo_kfac.envs.first_frames import observed_spaces
from trpo_kfac.envs.python.watchdog import StoppedMidway
from trpo_kfac.messages import SignalExit, say
from trpo_kfac.rollouts.trajectory import Trajectory
from trpo_kfac.storage.folder import Command
from trpo_kfac.storage.logs.columns import Metrics
from trpo_kfac.storage.logs.table_readers import last_row
from trpo_kfac.storage.trial_records import has_its_target_return, reached_its_target
from trpo_kfac.system.cores import usable_cores
from trpo_kfac.training import final_evaluation, policy_choice
from trpo_kfac.training.callbacks.chain import CallbackChain
from trpo_kfac.training.callbacks.features import open_stored_callbacks
from trpo_kfac.training.callbacks.notices import warn_of_dim_images
from trpo_kfac.training.checkpoints import RunState
from trpo_kfac.training.console.display import Display
from trpo_kfac.training.environments import Environments, evaluation_columns, open_training_envs, with_side_envs
from trpo_kfac.training.results import Callback, RunResult
from trpo_kfac.training.run_writer import RunWriter
from trpo_kfac.training.start import Start, progress_at
from trpo_kfac.training.stopping import StopRequests

if TYPE_CHECKING:
    from trpo_kfac.algorithms.learner import Learner


def run_training(start: Start, stop: StopRequests, callbacks: Sequence[Callback], progress: bool) -> RunResult:
    with contextlib.ExitStack() as stack:
        # Open the envs. Their spaces and first frames decide the last defaults.
        training = stack.enter_context(open_training_envs(start.config, start.factory, start.iteration))
        spaces = training.spaces if start.resumed else observed_spaces(training)
        config = start.resolve(spaces)
        envs = stack.enter_context(with_side_envs(training, config, start.factory, start.iteration))

        # Build the learner, and give it what a checkpoint holds.
        learner = stack.enter_context(contextlib.closing(_build_learner(config, envs)))
        stack.enter_context(
            threadpoolctl.threadpool_limits({"blas": learner.agent.threads, "openmp": config.threads or usable_cores()})
        )
        state = RunState(learner, training, open_stored_callbacks(learner, envs, stack))
        changed = state.restore(start)
        for callback in state.stored_callbacks.values():
            callback.begin()
        display = Display(config, state.counters.timesteps, progress)
        chain = CallbackChain(state, envs, display, callbacks)

        # Nothing is left to refuse, so claim the folder.
        path = stack.enter_context(start.claim_folder())
        trust.remember(flat_values(config))
        is_whole = not start.resumed or learner.load_files(path, changed)
        display.begin(learner, training, spaces, path)
        command = Command(
            argv=start.words,
            from_iteration=start.iteration,
            changed=changed,
            lost_replay=not is_whole,
            backend=training.backend,
            env_digest=start.env_digest,
            weights_digest=start.weights_digest,
            dataset_checksum=learner.reward_source.dataset_checksum,
        )
        writer = RunWriter(path, state, command, start.resumed)
        with stop, writer.opened(), display:
            try:
                if state.counters.timesteps >= config.steps:
                    reason, row = "steps", last_row(path)
                else:
                    reason, row = _train(state, envs, writer, chain, stop, path)
            except StoppedMidway:
                writer.save()
                reason, row = stop.reason(config.time_limit_minutes) or "signal", last_row(path)
            if final_evaluation.is_due(config, reason, row):
                envs.close()  # a simulator may open only once at a time
                reason = reason if _evaluate(learner, row, start, writer, stop) else "signal"
            if reason == "steps" and policy_choice.is_due(learner, row):
                envs.close()
                _choose_policy(learner, row, start, writer, stop)
        for callback in state.stored_callbacks.values():
            callback.report()
        result = RunResult(path, reason, row, start.factory, state.snapshot().for_playing())
        display.end(result, state.counters, writer.how_to_resume())
    stop.raise_if_signalled()
    return result


def _train(
    state: RunState, envs: Environments, writer: RunWriter, chain: CallbackChain, stop: StopRequests, path: Path
) -> Tuple[str, Metrics]:
    """Returns why it ended, and the last row."""
    learner, counters, config = state.learner, state.counters, state.learner.config
    for watchdog in envs.watchdogs():
        watchdog.should_hurry = lambda: stop.reason(config.time_limit_minutes) is not None
    stored = state.stored_callbacks.values()
    collector = Collector(config, envs.training, learner.actor(envs.training), counters.timesteps)
    writer.begin()
    if not counters.iteration:
        learner.agent.forget_episode_length()  # `init_from` may have brought that of another env
    stop.start_clock()
    for watchdog in envs.watchdogs():
        watchdog.before_exit = writer.save_from_stuck_env

    while True:
        batch = collector.collect()
        if not counters.iteration:
            warn_of_dim_images(config, learner.agent.spaces, batch)

        is_last = counters.timesteps + batch.rewards.size >= config.steps
        writer.is_updating = True
        progress = progress_at(counters.timesteps, config.steps, learner.inherited_steps)
        row = _learn(state, batch, progress, None if is_last else collector.collect_ahead)

        with writer.logging(row, batch.episodes):  # the iteration is logged even if its evaluation fails
            for callback in stored:
                row.update(callback.evaluate(counters.iteration, is_last))
            if envs.evaluation:
                row.update(evaluation_columns(learner.agent, envs.evaluation, counters.iteration, is_last))

        wants_to_stop = chain.call(row, path, writer.amend)
        if not is_last and (wants_to_stop or has_its_target_return(config, row)):
            for callback in stored:
                added = callback.before_early_stop(counters.iteration)
                row.update(added)
                writer.amend(row, list(added))
        reason = _reason_to_stop(config, row, is_last, wants_to_stop) or stop.reason(config.time_limit_minutes)
        if reason:
            writer.save()
            return reason, row
        writer.save_if_due()


def _learn(state: RunState, batch: Trajectory, progress: float, collect_ahead: Optional[Callable[[], None]]) -> Metrics:
    """One update, and its row."""
    scored = batch
    for callback in state.stored_callbacks.values():
        scored = callback.before_update(scored)
    stats = state.learner.update(scored, progress, collect_ahead)
    state.counters.add(batch.rewards.size, batch.episodes)
    row = state.counters.columns(state.learner.config)
    for callback in state.stored_callbacks.values():
        row.update(callback.after_update(state.counters.timesteps))
    return {**row, **stats}


def _evaluate(learner: "Learner", row: Metrics, start: Start, writer: RunWriter, stop: StopRequests) -> bool:
    """Adds the final evaluation to the row. False if a signal has ended it, which leaves it to `resume`."""
    try:
        with stop.at_once():
            added = final_evaluation.final_columns(learner, row, start.factory)
    except (KeyboardInterrupt, SignalExit):
        if stop.signal is None:
            raise
        say("The run is saved, but lacks its final evaluation.")
        return False
    row.update(added)
    writer.amend(row, list(added))
    return True


def _choose_policy(learner: "Learner", row: Metrics, start: Start, writer: RunWriter, stop: StopRequests) -> None:
    """A signal leaves the run as it was saved."""
    with stop.at_once():
        changed = policy_choice.replace_policy(learner, row, start.factory)
    if changed:
        row.update(changed)
        writer.save_new_policy(row, list(changed))


def _build_learner(config: Config, envs: Environments) -> "Learner":
    with _without_garbage_collection():
        from trpo_kfac.algorithms.learner import make_learner

        return make_learner(config, envs.training.spaces)


def _reason_to_stop(config: Config, row: Metrics, is_last: bool, callback_wants_it: bool) -> Optional[str]:
    if reached_its_target(config, row):
        return "target_return"
    return "steps" if is_last else "callback" if callback_wants_it else None


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Importing TensorFlow and building a graph make objects that all stay. Searching them costs a fifth more."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
