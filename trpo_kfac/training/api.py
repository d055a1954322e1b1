"""`train` and `resume`. TensorFlow is imported only after the config, the folder and the env have been accepted."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Callable, Optional, Sequence, Union

from trpo_kfac.config.imports import anchored
from trpo_kfac.config.loading import (
    ConfigSource,
    Overrides,
    flat_values,
    given_values,
    load_config,
    reusable,
    users_keys,
)
from trpo_kfac.config.schema import Config
from trpo_kfac.envs.idle_keys import idle_warnings
from trpo_kfac.envs.rendering.viewing import recording_obstacle
from trpo_kfac.envs.resolver import resolve
from trpo_kfac.envs.single import EnvFactory
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.messages.errors import InputError
from trpo_kfac.messages.notes import say
from trpo_kfac.rundir import folder
from trpo_kfac.rundir.checkpoint import Checkpoint
from trpo_kfac.rundir.sources import PathLike, open_source
from trpo_kfac.rundir.tables import last_row
from trpo_kfac.training import continuing
from trpo_kfac.training.environments import factory_id, open_training_envs, with_side_envs
from trpo_kfac.training.garbage import without_collection
from trpo_kfac.training.results import Callback, RunResult
from trpo_kfac.training.stopping import StopRequests

_DECIDE_THE_DEFAULTS = ("version", "algo", "env.id")


def train(
    config: Union[ConfigSource, EnvFactory] = None,
    overrides: Overrides = None,
    out: Optional[PathLike] = None,
    *,
    env: Optional[EnvFactory] = None,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
) -> RunResult:
    """Train a new run into the folder `out`, which must be new or empty; by default one under runs/.

    `config` is a YAML file, a shipped name such as "mujoco/acktr", or a dict. `overrides` is a list of
    "key=value" or a dict. `env`, or a callable given as `config`, makes one env in place of `env.id`.
    SIGINT and SIGTERM save the run, and then raise KeyboardInterrupt and SystemExit.
    """
    stop = StopRequests()
    source, env = (None, config) if callable(config) else (config, env)
    overrides = reusable(overrides)
    given = {**given_values(source, overrides), **({"env.id": factory_id(env)} if env is not None else {})}
    given, weights = continuing.with_stored_architecture(given)

    def configure(spaces: Optional[Spaces]) -> Config:
        config = anchored(resolve(given, spaces))
        if spaces:
            defaults = resolve({name: given[name] for name in _DECIDE_THE_DEFAULTS if name in given}, spaces)
            _warn(config, users_keys(source, overrides, defaults), spaces, env)
        return config

    base = configure(None)
    wanted = None if out is None else Path(out).expanduser()
    if wanted:
        folder.require_unused(wanted)
    with contextlib.ExitStack() as stack:

        def claim_folder() -> Path:
            path = wanted or folder.new_default_folder(base)
            stack.enter_context(folder.locked(path))
            folder.require_unused(path)
            return path

        result = _run(configure, weights, None, env, claim_folder, stop, callbacks, progress)
    return result


def resume(
    run: PathLike,
    overrides: Overrides = None,
    *,
    env: Optional[EnvFactory] = None,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
) -> RunResult:
    """Continue a run from its last good checkpoint. `env` is needed only for a factory with no import path."""
    stop, path, overrides = StopRequests(), continuing.run_folder(run), reusable(overrides)
    with folder.locked(path):
        settings, checkpoint = continuing.resumed(path, overrides)
        if checkpoint and checkpoint.timesteps >= settings.steps:
            say(f"{path} has finished, with {checkpoint.timesteps:,} steps. Set steps higher to extend it.")
            return RunResult(path, "steps", last_row(path))
        if checkpoint and progress:
            say(f"Resuming after iteration {checkpoint.iteration}. Episodes that were in progress start again.")
        settings = anchored(_with_factory(settings, env))

        def configure(spaces: Optional[Spaces]) -> Config:
            if spaces:
                stored = flat_values(load_config(checkpoint.config)) if checkpoint else {}
                changed = [name for name, value in flat_values(settings).items() if stored.get(name, value) != value]
                _warn(settings, changed, spaces, env)
            return settings

        weights = checkpoint or (open_source(settings.init_from) if settings.init_from else None)
        return _run(configure, weights, checkpoint, env, lambda: path, stop, callbacks, progress)


def _warn(config: Config, names: Sequence[str], spaces: Spaces, factory: Optional[EnvFactory]) -> None:
    for warning in idle_warnings(config, names, spaces):
        say(warning)
    obstacle = None if factory else recording_obstacle(config.env)
    if obstacle:
        say(f"warning: this run can be evaluated, but `record` won't be able to draw it. {obstacle}")


def _with_factory(config: Config, factory: Optional[EnvFactory]) -> Config:
    if factory is None:
        return config
    return dataclasses.replace(config, env=dataclasses.replace(config.env, id=factory_id(factory)))


def _run(
    configure: Callable[[Optional[Spaces]], Config],
    weights: Optional[Checkpoint],
    resumed: Optional[Checkpoint],
    factory: Optional[EnvFactory],
    claim_folder: Callable[[], Path],
    stop: StopRequests,
    callbacks: Sequence[Callback],
    progress: bool,
) -> RunResult:
    if not isinstance(callbacks, (list, tuple)) or not all(map(callable, callbacks)):
        raise InputError("callbacks must be a list of functions that each take an Iteration.")
    iteration = resumed.iteration if resumed else 0
    with open_training_envs(configure(None), factory, iteration) as training:
        config = configure(training.spaces)
        if weights:
            stored = Spaces.from_json(weights.spaces)
            if not resumed and config.init_parts == "normalizers":  # they know nothing of actions
                stored = Spaces(stored.observation, training.spaces.action)
            stored.require_fit(training.spaces, config.env.id, config.policy.rescale_actions)
        with with_side_envs(training, config, factory, iteration) as envs:
            with without_collection():
                from trpo_kfac.training.assembly import Run, Start

            return Run(config, envs, stop, callbacks, progress).execute(Start(weights, resumed), claim_folder)
