"""A run as a report sees it, and the search for runs in folders."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from trpo_kfac.config import EVALUATION_KEYS, TASK_KEYS, Config, load_config
from trpo_kfac.config.code.stored_paths import located
from trpo_kfac.envs.backends.envpool_backend import game_ids
from trpo_kfac.experiments.reports.curricula import Curriculum, curriculum_of
from trpo_kfac.interop.stable_baselines import monitors
from trpo_kfac.interop.stable_baselines.run_names import name_methods
from trpo_kfac.messages import InputError
from trpo_kfac.storage import folder, trial_records
from trpo_kfac.storage.logs.columns import trailing_mean
from trpo_kfac.storage.logs.table_readers import MONITOR, read_monitor, read_progress
from trpo_kfac.storage.store import CheckpointStore, existing
from trpo_kfac.storage.verdicts import excess_cost

COLUMNS = ("timesteps", "elapsed", "return_mean", "eval_return_mean", "eval_capped", "explained_variance", "kl")
FINISHED, FAILED, UNFINISHED = "finished", "failed", "unfinished"


@dataclasses.dataclass
class Run:
    path: Path
    name: str  # the path from the folder that was named, which says nothing of the machine
    task: str  # the env's name. Tasks with one name may still differ: see `groups`.
    family: str  # the algorithm, or a peer's method
    seed: Optional[int]
    columns: Dict[str, np.ndarray]  # all of progress.csv; a peer has the first three of COLUMNS only
    state: str = FINISHED
    failure: str = ""
    config: Optional[Config] = None  # a peer has none
    swept: Sequence[str] = ()
    changed: Sequence[str] = ()  # the keys of its task and method that a resume has changed
    env_digests: Sequence[str] = ()  # of the file that defines its env, at each start
    code_digests: Sequence[str] = ()  # of its other code, such as wrappers and torsos, likewise
    dataset_digests: Sequence[str] = ()  # of the episodes that it imitates, likewise
    weights_digests: Sequence[str] = ()  # of the weights that `init_from` gave it
    curriculum: Curriculum = dataclasses.field(default_factory=Curriculum)
    lost_replay: bool = False  # whether a resume went without steps of its replay buffer
    reading: str = ""  # for a peer: how its files were read
    caveats: List[str] = dataclasses.field(default_factory=list)
    scores: Optional[np.ndarray] = None  # for a peer: those of its episodes, one for each row

    def last(self, column: str) -> float:
        """Its latest finite value; NaN if it has none."""
        values = self.columns.get(column, np.zeros(0))
        values = values[np.isfinite(values)]
        return float(values[-1]) if len(values) else float("nan")

    def is_within_limit(self, column: str) -> bool:
        """Whether its return in this column counts. True if it has no limit."""
        last_row = {name: values[-1] for name, values in self.columns.items() if len(values)}
        return self.config is None or excess_cost(self.config, last_row, column) == 0

    @property
    def is_self_play(self) -> bool:
        return bool(self.config and self.config.selfplay.enabled)

    @property
    def limit(self) -> Optional[float]:
        """On an episode's mean cost."""
        return self.config.constraint.limit if self.config else None


def with_window(run: Run, window: int) -> Run:
    """The run with each training return as the mean of that many episodes."""
    logged = run.columns["return_mean"]
    if not np.isfinite(logged).any():
        return run
    if run.scores is None:
        monitor, counts = read_monitor(run.path / MONITOR), run.columns["episodes"].astype(int)
        scores = monitor.scores[np.argsort(monitor.seconds, kind="stable")]
        if len(scores) < counts.max():
            raise InputError(
                f"{run.path / MONITOR} lacks episodes that the run has had. Restore it, or leave out --window."
            )
    else:
        scores, counts = run.scores, np.arange(1, len(logged) + 1)
    means = np.append(np.nan, trailing_mean(scores, min(window, len(scores))))[counts]
    return dataclasses.replace(
        run, columns={**run.columns, "return_mean": np.where(np.isfinite(logged), means, np.nan)}
    )


def find_runs(roots: Sequence[Path]) -> List[Run]:
    """Our runs, trials that have no folder yet, and other trainers' monitor files. Each counts once."""
    found: Dict[Tuple[Path, str], Run] = {}  # a peer's file and a folder beside it may have one name
    for root in map(existing, roots):
        if not root.is_dir():
            raise InputError(f"{root} is a file. Name the folder that holds it.")
        runs = _runs_below(root.resolve())
        if not runs:
            raise InputError(f"{root} holds no run. Name a folder of `train` or `sweep`, or one with a monitor.csv.")
        for run in runs:
            found.setdefault((run.path, run.reading), run)
    runs = list(found.values())
    _name_peers([run for run in runs if not run.config], sorted({run.task for run in runs} - {""}))
    return runs


def _runs_below(root: Path) -> List[Run]:
    runs, seen = [], set()
    for place, folders, files in os.walk(root, followlinks=True):
        path = Path(place)
        folders.sort()
        if path.resolve() in seen:
            folders.clear()
            continue
        seen.add(path.resolve())
        if folder.CONFIG in files and (folder.RECORD in files or CheckpointStore(path).numbered()):
            runs.append(_our_run(path, root))
            folders[:] = [name for name in folders if name not in ("checkpoints", "recordings")]
        elif monitors.files_in(path):
            runs.extend(_peer_runs(path, root))
        trials = [trial_records.run_of(path / name) for name in sorted(files) if name.endswith(trial_records.SUFFIX)]
        runs.extend(_our_run(run, root) for run in trials if not (run / folder.RECORD).exists())
    return runs


def _our_run(path: Path, root: Path) -> Run:
    record, rows = trial_records.read_record(path), read_progress(path)
    commands = folder.read_record(path)["commands"]  # refuses a newer format
    try:
        has_started = (path / folder.CONFIG).exists()
        config = _expected_config(path, record.trial) if record and not has_started else _config_that_ran(path)
    except InputError as error:
        raise InputError(f"The run {path} can't be reported. {error}") from None
    logged = [name for name in (rows[0] if rows else ()) if name not in COLUMNS]
    columns = {name: np.array([row.get(name, np.nan) for row in rows], float) for name in (*COLUMNS, *logged)}
    _forget_scores_of_another_task(columns, [row.get("iteration", 0) for row in rows], commands)
    family, name = config.algo.rpartition(":")[2], str(path.relative_to(root.parent))
    run = Run(path.resolve(), name, task_of(config), family, config.seed, columns, config=config)
    run.changed = folder.changed_keys(path)
    run.env_digests = [entry["env_digest"] for entry in commands if entry.get("env_digest")]
    run.code_digests = ["".join(entry["code_digests"]) for entry in commands if entry.get("code_digests")]
    run.weights_digests = [entry["weights_digest"] for entry in commands if entry.get("weights_digest")][-1:]
    run.dataset_digests = _dataset_digests(path, commands) if config.imitation.dataset else ()
    run.curriculum = curriculum_of(CheckpointStore(path).last_summary())
    keeps_none = "replay" in config.algorithm.traits and not config.replay.save
    run.lost_replay = any(entry.get("lost_replay", keeps_none and entry.get("from_iteration")) for entry in commands)
    if not trial_records.reached_its_end(config, rows[-1] if rows else {}):
        run.failure = (record.failure if record else None) or folder.read_failure(path)
        run.state = FAILED if run.failure else UNFINISHED
    run.swept = record.trial.swept if record else ()
    return run


def _dataset_digests(path: Path, commands: Sequence[Dict[str, Any]]) -> List[str]:
    """Older releases kept the checksum only in their checkpoints."""
    checksums = [entry.get("dataset_checksum") for entry in commands]
    if not any(checksums):
        summary = CheckpointStore(path).last_summary()
        checksums = [summary.state.get("learner", {}).get("imitation", {}).get("checksum")] if summary else []
    return [str(checksum) for checksum in checksums if checksum]


def _config_that_ran(path: Path) -> Config:
    """Users edit config.yaml, as the start of their next run. Older releases kept it only in their checkpoints."""
    stored = folder.read_record(path).get("config")
    if stored:
        return load_config(located(stored, path))
    summary = CheckpointStore(path).last_summary()
    return load_config(summary.config if summary else path / folder.CONFIG)


def _expected_config(path: Path, trial: trial_records.Trial) -> Config:
    """Of a trial that has not started. Another seed's is resolved for the kind of env, which the trial's is not."""
    for file in sorted(path.parent.glob(f"*/{folder.CONFIG}")):
        other = trial_records.read_record(file.parent)
        is_alike = other and {**other.trial.settings, "seed": 0} == {**trial.settings, "seed": 0}
        if is_alike and not folder.changed_keys(file.parent):
            return dataclasses.replace(_config_that_ran(file.parent), seed=trial.config.seed)
    return trial.config


def _forget_scores_of_another_task(
    columns: Dict[str, np.ndarray], iterations: Sequence[float], commands: Sequence[Dict[str, Any]]
) -> None:
    """If a resume has changed the task and no score has come since, the run has none on its task."""
    evaluation = TASK_KEYS + EVALUATION_KEYS
    for name, keys in (("return_mean", TASK_KEYS), ("eval_return_mean", evaluation), ("eval_capped", evaluation)):
        changes = [entry["from_iteration"] for entry in commands if set(entry.get("changed", ())) & set(keys)]
        if changes and not np.isfinite(columns[name][np.array(iterations) > changes[-1]]).any():
            columns[name][:] = np.nan


def task_of(config: Config) -> str:
    return os.path.basename(config.env.id) + " from pixels" * config.env.pixels


def _peer_runs(path: Path, root: Path) -> List[Run]:
    logs, runs = monitors.read_folder(path), []
    for log in logs:
        place = path / log.label if len(logs) > 1 or log.label.lower() not in ("", "train") else path
        whole, name = path.resolve() / place.relative_to(path), str(place.relative_to(root.parent))
        runs.append(Run(whole, name, log.env_id, "", None, log.columns, reading=log.reading, caveats=log.caveats))
        runs[-1].scores = log.scores
    return runs


def _name_peers(peers: Sequence[Run], tasks: Sequence[str]) -> None:
    for run in peers:
        if not run.task:  # stable-baselines writes no env id for some vector envs
            in_path = sorted((task for task in tasks if task in str(run.path)), key=len, reverse=True)
            run.task = in_path[0] if in_path else tasks[0] if len(tasks) == 1 else "unknown env"
            run.caveats.append(f"its monitor file names no env, so it is shown under '{run.task}'")
    for run, naming in zip(peers, name_methods([run.path.parts for run in peers], [run.task for run in peers])):
        run.family = naming.method
        run.caveats += [naming.caveat] if naming.caveat else []
        if _is_gyms_atari(run.task):
            run.task += ", steps or frames"
            run.caveats.append(
                "on Atari, SB3's lengths count frames, which are usually four for each step; they are shown as logged"
            )


def _is_gyms_atari(task: str) -> bool:
    if task.startswith("ALE/") or "NoFrameskip" in task:
        return True
    match = re.fullmatch(r"(\w+?)(-ram)?(Deterministic)?-v[04]", task)
    return match is not None and game_ids().get(f"{match[1]}-v5") == "atari"
