"""What each command calls, and the results that it yields. Imports are inside, so that `--help` answers at once."""

import contextlib
import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional, Tuple

import trpo_kfac
from trpo_kfac.messages import LimitNotMet, say, short_score


def _config_and_overrides(arguments: Namespace) -> Tuple[Optional[str], List[str]]:
    """CONFIG is optional, so the first word may be an override."""
    if arguments.config and "=" in arguments.config and not os.path.isfile(arguments.config):
        return None, [arguments.config, *arguments.overrides]
    return arguments.config, arguments.overrides


def _open_source(
    arguments: Namespace, flags: List[str], section: Optional[str] = None, makes_env: bool = True
) -> Tuple[Any, Any]:
    """The SOURCE's checkpoint, and the config that it is played with."""
    from trpo_kfac.playback.scoring import PLAYED_CODE, TORSO_KEYS, playing_config
    from trpo_kfac.storage.store import open_source

    checkpoint = open_source(arguments.source, arguments.checkpoint)
    used = PLAYED_CODE if makes_env else TORSO_KEYS
    return checkpoint, playing_config(checkpoint, [*flags, *arguments.overrides], section, arguments.trust, used)


def _as_overrides(section: str, arguments: Namespace, *names: str) -> List[str]:
    """Flags that are short for config keys."""
    values = {name: getattr(arguments, name) for name in names}
    return [f"{section}.{name}={value}" for name, value in values.items() if value is not None]


def _folder_and_verdict(run: "trpo_kfac.RunResult") -> Iterator[object]:
    yield run.path
    if run.limit_met is False:
        raise LimitNotMet(f"constraint.limit is not met by the final policy of {run.path}.")


def train(arguments: Namespace) -> Iterator[object]:
    yield from _folder_and_verdict(
        trpo_kfac.train(*_config_and_overrides(arguments), out=arguments.out, trust=arguments.trust)
    )


def config(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.training.console.config_listing import config_listing

    yield config_listing(*_config_and_overrides(arguments), arguments.trust)


def check(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.checking.text import as_text

    result = trpo_kfac.check(*_config_and_overrides(arguments), trust=arguments.trust)
    yield json.dumps(result) if arguments.json else as_text(result)
    if result["problems"]:
        raise trpo_kfac.RunError(f"{result['env_id']} has not passed the check.")


def resume(arguments: Namespace) -> Iterator[object]:
    yield from _folder_and_verdict(trpo_kfac.resume(arguments.folder, arguments.overrides, trust=arguments.trust))


def clone(arguments: Namespace) -> Iterator[object]:
    yield trpo_kfac.clone(arguments.dataset, arguments.overrides, out=arguments.out)


def offline(arguments: Namespace) -> Iterator[object]:
    yield trpo_kfac.offline(arguments.dataset, arguments.overrides, out=arguments.out)


def evaluate(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.playback.scoring import opponent_of, playing_config, score, warn_of_another_task, write_results
    from trpo_kfac.storage.atomic import new_outputs
    from trpo_kfac.storage.store import open_sources

    if arguments.dataset:
        yield from _estimate(arguments)
        return
    overrides = [*arguments.overrides, *_as_overrides("eval", arguments, "episodes", "max_steps")]
    results = []
    with contextlib.ExitStack() as stack:
        staging = arguments.csv and stack.enter_context(new_outputs([arguments.csv]))
        config = None
        for checkpoint in open_sources(arguments.source, arguments.checkpoint):
            before, config = config, playing_config(checkpoint, overrides, "eval", arguments.trust)
            warn_of_another_task(before or config, config, checkpoint.iteration)
            opponent = opponent_of(arguments.against, config, arguments.trust)
            results.append(score(checkpoint, config, arguments.stochastic, opponent=opponent, skill=arguments.skill))
            yield json.dumps(results[-1]) if arguments.json else _describe_score(results[-1])
        if staging:
            write_results(staging / arguments.csv.name, results)


def _estimate(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.playback.estimating import estimate_score, refuse_playing_options
    from trpo_kfac.playback.scoring import TORSO_KEYS, playing_config
    from trpo_kfac.storage.store import open_sources

    names = ("episodes", "max_steps", "against", "skill", "csv")
    refuse_playing_options(**{f"--{name.replace('_', '-')}": getattr(arguments, name) for name in names})
    for checkpoint in open_sources(arguments.source, arguments.checkpoint):
        config = playing_config(checkpoint, arguments.overrides, "eval", arguments.trust, TORSO_KEYS)
        result = estimate_score(checkpoint, config, arguments.dataset, arguments.stochastic)
        yield json.dumps(result) if arguments.json else _describe_estimate(result)


def _describe_estimate(result: Dict[str, Any]) -> str:
    policy = f"The policy at {result['timesteps']:,} steps" if result["timesteps"] else "The policy"
    if result["doubt"]:
        return f"{policy}: can't tell from these logs, because {result['doubt']}."
    low, high = map(short_score, result["return_interval"])
    return (
        f"{policy}: an estimated return of {short_score(result['return_mean'])} (95 % interval {low} to {high}), "
        f"over episodes of at most {result['horizon']:,} steps. "
        f"The logged behaviour earns {short_score(result['logged_return'])}."
    )


def record(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.playback import scoring, watching

    if arguments.dataset:
        yield from _record_dataset(arguments)
        return
    extras = {name: getattr(arguments, name) for name in ("values", "saliency", "live")}
    arguments.video = arguments.video or not (arguments.frames or any(extras.values()))
    flags = _as_overrides("record", arguments, "episodes", "max_steps", "view", "frames", "video")
    checkpoint, config = _open_source(arguments, flags, "record")
    opponent = scoring.opponent_of(arguments.against, config, arguments.trust)
    for stem, score, length, capped in watching.record(
        checkpoint, config, arguments.out, opponent, stochastic=arguments.stochastic, skill=arguments.skill, **extras
    ):
        name = stem if arguments.out else stem.name.rpartition("_")[0]  # with no files, the number means nothing
        yield f"{name}: {_describe_episode(score, length, capped)}"


def _record_dataset(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.playback.datasets import record_dataset

    for name in ("video", "values", "saliency", "live", "view", "against"):
        if getattr(arguments, name):
            raise trpo_kfac.InputError(f"--dataset doesn't go with --{name}. Record that with a command of its own.")
    if arguments.out is None:
        raise trpo_kfac.InputError("Name a new folder for the dataset with --out, such as datasets/hopper-v0.")
    flags = _as_overrides("record", arguments, "episodes", "max_steps")
    checkpoint, config = _open_source(arguments, flags, "record")
    episodes = record_dataset(
        checkpoint, config, arguments.out, bool(arguments.stochastic), arguments.frames, arguments.skill
    )
    with contextlib.closing(episodes):
        for number, played in enumerate(episodes):
            yield f"episode_{number}: {_describe_episode(*played)}"
    yield arguments.out


def _describe_episode(score: float, length: int, capped: bool) -> str:
    return f"return {short_score(score)}, length {length}" + (" (capped at record.max_steps)" if capped else "")


def export(arguments: Namespace) -> Iterator[object]:

    checkpoint, config = _open_source(arguments, [], makes_env=arguments.format == "clarity")
    from trpo_kfac.interop.clarity import bundle
    from trpo_kfac.interop.export import exporting

    sizes = {name: getattr(arguments, name) for name in bundle.Sampling._fields}
    sampling = bundle.Sampling(**{name: size for name, size in sizes.items() if size is not None})
    paths, errors = exporting.export(checkpoint, config, arguments.format, arguments.out, sampling)
    yield from paths
    each = ", ".join(f"{error:.2g} in {name}" for name, error in errors.items())
    yield f"Loaded back and compared: the largest error is {max(errors.values()):.2g} ({each})."


def import_file(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.envs.spaces.space import Spaces
    from trpo_kfac.interop import importing

    hints = importing.Hints(arguments.sizes, arguments.env, arguments.std_form, arguments.normalizers)
    checkpoint = importing.import_file(arguments.file, arguments.out, hints)
    spaces = Spaces.from_json(checkpoint.spaces)
    yield (
        f"{arguments.out}: a policy from {spaces.observation} to {spaces.action}, "
        f"with the torso {checkpoint.config['policy']['torso']}, for env.id={checkpoint.config['env']['id']}"
    )


def sweep(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.experiments.sweeps import grid, sweep

    configs, words = _config_and_overrides(arguments)
    trials = grid.expand(configs, grid.axes_of(words), arguments.seeds)
    grid.warn_of_idle_keys(trials, grid.axes_of(words))
    outcome = sweep.sweep(trials, arguments.out, arguments.jobs, arguments.ray)
    yield arguments.out
    outcome.require_success(arguments.out)


def search(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.experiments.search import plan, search

    wanted = plan.from_words(*_config_and_overrides(arguments), arguments.score)
    effort = search.Effort(arguments.trials, arguments.finalists, arguments.seeds, not arguments.no_pruning)
    yield from search.search(wanted, effort, arguments.out, arguments.jobs, arguments.ray)


def report(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.experiments.reports import report
    from trpo_kfac.experiments.reports.drawing.look import Look
    from trpo_kfac.experiments.reports.runs import find_runs
    from trpo_kfac.experiments.suites.suite import named_references

    out = arguments.out or report.free_folder(Path())
    title = ", ".join(dict.fromkeys(folder.resolve().name for folder in arguments.folders))
    look = Look(*(getattr(arguments, name) for name in Look._fields))
    references = named_references(arguments.references) if arguments.references else None
    runs = find_runs(arguments.folders)
    score = arguments.score or report.default_score(runs)
    tables = report.write_report(
        runs, out, title, score, look=look, references=references, threshold=arguments.threshold
    )
    yield f"{tables}\n{out / report.PAGE}"


def reproduce(arguments: Namespace) -> Iterator[object]:
    from trpo_kfac.experiments.suites import reproduce
    from trpo_kfac.experiments.suites.suite import load_suite
    from trpo_kfac.experiments.sweeps import grid, sweep

    suite = load_suite(arguments.suite)
    out = arguments.out
    trials = suite.trials(arguments.overrides, arguments.seeds)
    estimate = reproduce.estimate(suite, trials, out, arguments.jobs)
    if arguments.estimate:
        yield estimate
        return
    say(estimate)
    grid.warn_of_idle_keys(trials, grid.axes_of(arguments.overrides))
    outcome = sweep.sweep(trials, out, arguments.jobs, arguments.ray)
    yield reproduce.conclude(suite, outcome.trials, out)
    outcome.require_success(out)


def _describe_returns(result: Dict[str, Any]) -> str:
    mean, spread = short_score(result["return_mean"]), short_score(result["return_std"])
    return f"return {mean} (standard deviation {spread}), length {result['length_mean']:.1f}"


def _describe_info(result: Dict[str, Any]) -> str:
    return "".join(f", {key} {value:.4g}" for key, value in result["info"].items() if value is not None)


def _describe_score(result: Dict[str, Any]) -> str:
    kind = "deterministic" if result["deterministic"] else "stochastic"
    info = _describe_info(result)
    if "cost_mean" in result:
        cost = "cost until the cut" if any(result["capped"]) else "cost"
        info = f", {cost} {result['cost_mean']:.4g} (the limit is {result['cost_limit']:g}){info}"
    capped = f" ({sum(result['capped'])} capped at eval.max_steps)" if any(result["capped"]) else ""
    agents = ", ".join(f"{agent} {short_score(mean)}" for agent, mean in result.get("agents", {}).items())
    more = f"\n  by agent: {agents}" if agents else ""
    for each in result.get("skills", []):
        more += f"\n  skill {each['skill']}: {_describe_returns(each)}{_describe_info(each)}"
    if "against" in result:
        low, high = result["score_interval"]
        more += (
            f"\n  against {result['against']}: {result['wins']} wins, {result['draws']} draws, {result['losses']} "
            f"losses; score {result['score']:.3f} (95 % interval {low:.3f} to {high:.3f})"
        )
    return (
        f"{result['env_id']} at {result['timesteps']:,} steps: {_describe_returns(result)}{info}, "
        f"over {result['episodes']} {kind} episodes{capped}{more}"
    )
