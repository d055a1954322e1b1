"""The commands' arguments. The docstring of the function that adds a command's arguments is its help text."""

import argparse
import re
from pathlib import Path
from typing import Any, Callable, Dict, List, NoReturn, Optional, Sequence, Tuple

from trpo_kfac import __version__
from trpo_kfac.cli import commands
from trpo_kfac.config.load import shipped_configs
from trpo_kfac.messages import InputError, nearest

_WIDTHS = {"column": "3.25", "page": "6.75"}  # inches, in a two-column paper


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _number(kind: type, pattern: str, description: str) -> Callable[[str], Any]:
    """The type of an argument that must match the pattern."""

    def convert(text: str) -> Any:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"must be {description}, not '{text}'")
        return kind(text)

    return convert


_positive_int = _number(int, r"0*[1-9]\d*", "a whole number above 0")
_non_negative_int = _number(int, r"\d+", "a whole number")
_fraction = _number(float, r"0|0?\.\d+", "a share of the run from 0 to below 1, such as 0.05")
_finite = _number(float, r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", "a number such as 0.8 or -100")


def _int_pair(text: str) -> Tuple[int, int]:
    first, _, second = text.partition(",")
    return _positive_int(first), _positive_int(second)


def _inches(text: str) -> Tuple[float, float]:
    match = re.fullmatch(r"(\d*\.?\d+)(?:x(\d*\.?\d+))?", _WIDTHS.get(text.lower(), text.lower()))
    if not (match and all(1 <= float(side) <= 40 for side in match.groups() if side)):
        raise argparse.ArgumentTypeError(f"must be column, page, or 1 to 40 inches as in 5.5 or 3.25x2.4, not '{text}'")
    return float(match[1]), float(match[2] or 0)


def _comma_list(text: str) -> List[str]:
    from trpo_kfac.experiments.sweeps.grid import alternatives

    return [part[1:-1] if part[:1] == part[-1:] == '"' else part for part in alternatives(text)]


class _Extend(argparse.Action):
    """Python 3.7 lacks action="extend"."""

    def __call__(self, parser: Any, arguments: argparse.Namespace, values: Any, flag: Optional[str] = None) -> None:
        setattr(arguments, self.dest, [*getattr(arguments, self.dest), *values])


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _overrides(parser: _Parser, example: str) -> None:
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help=f"settings, as in {example}")


def _trust(parser: _Parser) -> None:
    parser.add_argument("--trust", action="store_true", help="run code that a stored run names, and yours never has")


def _config(parser: _Parser, metavar: str = "CONFIG") -> None:
    """Print the settings that `train` would use, and where each changed value comes from."""
    shipped = ", ".join(shipped_configs())
    parser.add_argument("config", nargs="?", metavar=metavar, help=f"an env's id, a YAML file, or one of: {shipped}")
    _overrides(parser, "env.id=Hopper-v4 steps=2e6")
    _trust(parser)


def _train(parser: _Parser) -> None:
    """Train a new run."""
    _config(parser)
    parser.add_argument("--out", metavar="DIR", help="a new or empty folder (default: one under runs/)")


def _check(parser: _Parser) -> None:
    """Try an env with no training, and say what would keep a run from learning."""
    _config(parser, metavar="ENV")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def _resume(parser: _Parser) -> None:
    """Continue a run from its last good checkpoint."""
    parser.add_argument("folder", metavar="RUN", help="the run's folder")
    _overrides(parser, "steps=2e6")
    _trust(parser)


def _dataset(parser: _Parser, example: str) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="a .csv or .npz file, or a Minari id or folder")
    _overrides(parser, example)
    parser.add_argument("--out", required=True, type=_path, metavar="DIR", help="a new or empty folder")


def _clone(parser: _Parser) -> None:
    """Fit a policy to the actions in a dataset."""
    _dataset(parser, "data.observations=[level,flow] data.actions=[valve]")


def _offline(parser: _Parser) -> None:
    """Learn a better policy from the rewards in a dataset, with no env."""
    _dataset(parser, "data.observations=[level,flow] data.actions=[valve] data.reward=profit")


def _source(parser: _Parser, example: str, checkpoints: str = "best|last|N") -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a run's folder, one checkpoint, or the result of `import`, `clone` or `offline`",
    )
    _overrides(parser, example)
    parser.add_argument("--checkpoint", default="last", metavar=checkpoints, help="N is an iteration")
    _trust(parser)


def _playing(parser: _Parser, episodes: str, max_steps: str) -> None:
    parser.add_argument("--episodes", type=_positive_int, metavar="N", help=f"default: {episodes}")
    parser.add_argument(
        "--max-steps", type=_positive_int, metavar="N", help=f"cut an episode here (default: {max_steps})"
    )
    parser.add_argument("--stochastic", action="store_true", default=None, help="sample actions")
    parser.add_argument("--against", metavar="random|SOURCE", help="in a game, who plays the other agents")
    parser.add_argument(
        "--skill", type=_non_negative_int, metavar="N", help="of a run with skills.count (default: each)"
    )


def _eval(parser: _Parser) -> None:
    """Score a trained policy."""
    _source(parser, "env.backend=gym seed=3", "best|last|all|N")
    _playing(parser, "eval.episodes", "eval.max_steps")
    parser.add_argument(
        "--deterministic",
        dest="stochastic",
        action="store_false",
        default=None,
        help="even if the run's evaluations sample",
    )
    parser.add_argument("--dataset", metavar="DATASET", help="play no env, and estimate the score from these logs")
    parser.add_argument("--json", action="store_true", help="print a JSON object, one line for each checkpoint")
    parser.add_argument("--csv", type=_path, metavar="FILE", help="also write a row for each checkpoint to a new file")


def _record(parser: _Parser) -> None:
    """Play a trained policy, and save videos, frames, values, saliency or a dataset."""
    _source(parser, "record.video_format=gif record.format=jpeg")
    _playing(parser, "record.episodes", "record.max_steps")
    parser.add_argument("--out", type=_path, metavar="DIR", help="new episodes are numbered after those in it")
    parser.add_argument("--video", action="store_true", help="a video of each episode (the default)")
    parser.add_argument("--frames", action="store_true", help="the full view and the agent's, at each step")
    parser.add_argument("--values", action="store_true", help="the episode as .npz, and a plot of value against return")
    parser.add_argument("--saliency", action="store_true", help="what the value estimate is sensitive to")
    parser.add_argument("--dataset", action="store_true", help="a Minari dataset in a new DIR; --frames adds pixels")
    parser.add_argument("--live", action="store_true", help="show the episode in a window")
    parser.add_argument("--view", choices=("full", "agent"), help="what the video and the window show")


def _export(parser: _Parser) -> None:
    """Write a policy in another tool's format."""
    _source(parser, "env.kwargs.num_levels=100, for clarity's samples")
    parser.add_argument(
        "--format", required=True, choices=("numpy", "onnx", "graphdef", "savedmodel", "clarity", "zoo")
    )
    parser.add_argument("--out", required=True, type=_path, metavar="PATH", help="for clarity, the stem of four files")
    group = parser.add_argument_group("samples for --format clarity")
    group.add_argument("--num-envs", type=_positive_int, metavar="N", help="envs that give observations (32)")
    group.add_argument(
        "--num-obs", type=_non_negative_int, metavar="N", help="observations from each (128); 0 leaves the file out"
    )
    group.add_argument("--obs-every", type=_positive_int, metavar="N", help="steps between them (128)")
    group.add_argument("--trajectory-envs", type=_positive_int, metavar="N", help="trajectories (8)")
    group.add_argument(
        "--trajectory-steps", type=_non_negative_int, metavar="N", help="steps of each (512); 0 leaves the file out"
    )


def _import(parser: _Parser) -> None:
    """Turn an agent of stable-baselines, SB3, the agent zoo, rl_clarity or softlearning into a SOURCE."""
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--out", required=True, type=_path, metavar="PATH", help="a new file, such as agent.npz")
    parser.add_argument(
        "--sizes", type=_int_pair, metavar="OBSERVATIONS,ACTIONS", help="if a vector doesn't settle them"
    )
    parser.add_argument("--env", metavar="ID", help="of a stable-baselines or softlearning agent")
    parser.add_argument("--normalizers", metavar="FILE", help="a saved VecNormalize, or `none` (default: beside FILE)")
    parser.add_argument("--std-form", choices=("exp", "softplus"), help="of a softlearning policy's scales (exp)")


def _many_runs(parser: _Parser, seeds: str) -> None:
    parser.add_argument("--out", required=True, type=_path, metavar="DIR", help="a new folder, or one to continue")
    parser.add_argument("--seeds", type=_positive_int, metavar="N", help=f"runs of each kind, from `seed` up ({seeds})")
    _machines(parser)


def _machines(parser: _Parser) -> None:
    parser.add_argument("--jobs", type=_positive_int, metavar="N", help="runs at a time (as many as the cores allow)")
    parser.add_argument("--ray", metavar="ADDRESS", help="run them on this Ray cluster; `local` starts one")


def _sweep(parser: _Parser) -> None:
    """Train a grid of settings over seeds. Run again, it continues."""
    parser.add_argument("config", nargs="?", metavar="CONFIG", help="as for train, or several with commas between")
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=a,b,c", help="as in algo=acktr,ppo steps=2e5")
    _many_runs(parser, "1")


def _search(parser: _Parser) -> None:
    """Search ranges for good settings, and write best.yaml. Run again, it continues."""
    parser.add_argument("config", nargs="?", metavar="CONFIG", help="as for train")
    ranges = "log(a,b), uniform(a,b), int(a,b) or a,b,c; one value fixes the key"
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=RANGE", help=ranges)
    parser.add_argument("--trials", type=_positive_int, default=20, metavar="N", help="settings to try in all (20)")
    parser.add_argument("--out", required=True, type=_path, metavar="DIR", help="a new folder, or one to continue")
    parser.add_argument(
        "--finalists", type=_positive_int, default=3, metavar="N", help="the best trials to train again (3)"
    )
    parser.add_argument("--seeds", type=_positive_int, default=3, metavar="N", help="fresh seeds for each of those (3)")
    parser.add_argument(
        "--score", choices=("training", "evaluation"), help="the return to raise (training; for self-play, evaluation)"
    )
    parser.add_argument("--no-pruning", action="store_true", help="train every trial to its end")
    _machines(parser)


def _report(parser: _Parser) -> None:
    """Make figures, tables and a page from runs and sweeps."""
    parser.add_argument("folders", nargs="+", type=_path, metavar="DIR", help="searched for runs and monitor.csv files")
    parser.add_argument("--out", type=_path, metavar="DIR", help="a new or empty folder (default: report, report_2...)")
    parser.add_argument(
        "--score", choices=("training", "evaluation"), help="the final return (evaluation, if all runs have one)"
    )
    parser.add_argument("--references", metavar="FILE|SUITE", help="each task's scores that count as 0 and as 1")
    parser.add_argument(
        "--threshold", type=_finite, metavar="SCORE", help="a return to time; with references, 1 by default"
    )
    group = parser.add_argument_group("figures")
    listed: Dict[str, Any] = {"type": _comma_list, "action": _Extend, "default": []}
    pair: Dict[str, Any] = {"nargs": 2, "action": "append", "default": []}
    group.add_argument("--plot", **listed, metavar="COLUMN,...", help="also draw these columns of progress.csv")
    group.add_argument("--label", **pair, metavar=("NAME", "TEXT"), help="rename a method, a task or a column")
    group.add_argument("--order", **listed, metavar="NAME,...", help="these methods and tasks come first")
    group.add_argument("--color", **pair, metavar=("METHOD", "COLOR"), help="as in ppo red")
    group.add_argument("--size", type=_inches, metavar="column|page|W|WxH", help="the exact size, in inches")
    group.add_argument("--window", type=_positive_int, metavar="N", help="episodes in a curve's mean return (100)")
    group.add_argument("--band", choices=("ci", "std", "range", "seeds"), default="ci", help="what is shaded (ci)")
    group.add_argument("--smooth", type=_fraction, metavar="SHARE", help="a trailing mean over this share of each run")


def _reproduce(parser: _Parser) -> None:
    """Run a shipped sweep, and set its results beside the published ones."""
    from trpo_kfac.experiments.suites.suite import suite_names

    parser.add_argument("suite", metavar="SUITE", help=f"one of: {', '.join(suite_names())}")
    _overrides(parser, "steps=1e5 env.id=Hopper-v4,Ant-v4 algo=acktr")
    _many_runs(parser, "the suite's")
    parser.add_argument("--estimate", action="store_true", help="only say how long it would take")


_COMMANDS: Dict[str, Tuple[Callable[[_Parser], None], Callable[[argparse.Namespace], Any]]] = {
    "train": (_train, commands.train),
    "config": (_config, commands.config),
    "check": (_check, commands.check),
    "resume": (_resume, commands.resume),
    "clone": (_clone, commands.clone),
    "offline": (_offline, commands.offline),
    "eval": (_eval, commands.evaluate),
    "record": (_record, commands.record),
    "export": (_export, commands.export),
    "import": (_import, commands.import_file),
    "sweep": (_sweep, commands.sweep),
    "search": (_search, commands.search),
    "report": (_report, commands.report),
    "reproduce": (_reproduce, commands.reproduce),
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    if not argv or argv[0] not in _COMMANDS:
        _answer_without_command(argv)
    add_arguments, run = _COMMANDS[argv[0]]
    parser = _Parser(f"trpo-kfac {argv[0]}", description=add_arguments.__doc__, allow_abbrev=False)
    parser.set_defaults(run=run)
    add_arguments(parser)
    arguments, unknown = parser.parse_known_intermixed_args(argv[1:])
    if unknown:
        flag = unknown[0].partition("=")[0]
        flags = [option for action in parser._actions for option in action.option_strings]
        hint = " Settings are written key=value, with no dashes." if hasattr(arguments, "overrides") else ""
        raise InputError(f"Unknown argument '{flag}'. {nearest(flag, flags)}{hint}")
    return arguments


def _answer_without_command(argv: Sequence[str]) -> NoReturn:
    if argv and not argv[0].startswith("-"):
        raise InputError(f"Unknown command '{argv[0]}'. {nearest(argv[0], _COMMANDS)}")
    parser = _Parser(
        "trpo-kfac",
        usage="%(prog)s COMMAND ...",
        description="Natural-gradient policy training: ACKTR, TRPO and KNAC, with CPO, PPO, A2C and SAC beside them.",
        epilog="commands:\n" + "\n".join(f"  {name:11}{add.__doc__}" for name, (add, _) in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"trpo_kfac {__version__}")
    parser.parse_args(argv)
    parser.error(f"Name a command: {', '.join(_COMMANDS)}")
