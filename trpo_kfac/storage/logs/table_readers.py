"""Reads a run's progress.csv, and the monitor.csv of any trainer."""

import contextlib
import csv
import json
import math
import os
from array import array
from pathlib import Path
from typing import Dict, List, NamedTuple, Tuple, Union

import numpy as np

from trpo_kfac.messages import InputError
from trpo_kfac.storage.logs.csv_reader import CsvFile, open_csv

PROGRESS, MONITOR = "progress.csv", "monitor.csv"
MONITOR_COLUMNS = ("r", "l", "t")
_COUNTS = ("iteration", "timesteps")
# Reports and resumes read these, so text in them is an error. Any other column may hold a user's notes.
_NUMBERS = ("episodes", "elapsed", "return_mean", "length_mean", "eval_return_mean", "explained_variance", "kl")
READ_BACK = (*_COUNTS, *_NUMBERS)
_TRAINERS_COLUMNS = """iteration timesteps episodes return_mean length_mean steps_per_second elapsed
    explained_variance gain kl entropy step_size kl_predicted backtracks rejected_steps non_finite_steps
    factor_condition inversion_failures value_loss critic_non_finite_steps critic_factor_condition
    critic_inversion_failures advantage_std gamma gae_lambda novelty_weight q_mean temperature updates replay_steps
    eval_return_mean eval_return_std eval_length_mean eval_capped eval_episodes q_bias pessimism model_error
    rating random_wins random_draws random_losses pool_size
    cost_mean checked_return checked_cost checked_steps eval_cost_mean multiplier cost_value_loss
    cost_bound limit_met cost_explained_variance recovery_steps discriminator_loss imitation_reward absorbing_reward"""
_TAIL_BYTES = 16_384

Row = Dict[str, Union[float, str]]


class Monitor(NamedTuple):
    """An entry for each episode, in the file's order."""

    start: float  # Unix time
    env_id: str  # empty if the file names none
    scores: np.ndarray
    lengths: np.ndarray
    seconds: np.ndarray  # from `start` to the episode's end


def is_users_column(name: str) -> bool:
    """Whether a column of progress.csv comes from a callback, a user's algorithm or `env.info_keys`."""
    return name not in _TRAINERS_COLUMNS.split()


def inert(text: str) -> str:
    """Text for a cell, such that no spreadsheet takes it for a formula."""
    return "'" + text if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else text


def has_lines(path: Path) -> bool:
    """False for a log that a run has not begun, or of which a kill has left less than a line."""
    if not path.exists():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(_TAIL_BYTES)
        return b"\n" in start or b"\r" in start
    return True  # so that reading it says why it can't be read


def read_progress_with_notes(run: Path) -> List[Row]:
    """The rows of progress.csv by iteration, with any text that a user has added."""
    if not has_lines(run / PROGRESS):
        return []
    rows: Dict[float, Row] = {}
    with open_csv(run / PROGRESS, _COUNTS, _NUMBERS) as file:
        for cells in file.rows():
            row = {name: _value(file, name, cell) for name, cell in zip(file.columns, cells) if name}
            if rows.setdefault(float(row["iteration"]), row) is not row:
                raise file.error(f"iteration {row['iteration']} is there twice")
    ordered = [rows[iteration] for iteration in sorted(rows)]
    _refuse_totals(run / PROGRESS, np.array([[row[name] for name in _COUNTS] for row in ordered], float))
    return ordered


def read_progress(run: Path) -> List[Dict[str, float]]:
    """The rows of progress.csv by iteration. A cell that holds no number is NaN."""
    rows = read_progress_with_notes(run)
    return [{name: math.nan if isinstance(cell, str) else cell for name, cell in row.items()} for row in rows]


def last_row(run: Path) -> Dict[str, float]:
    """Empty if there is none."""
    return (read_progress(run) or [{}])[-1]


def live_timesteps(run: Path) -> int:
    return live_progress(run)[0]


def live_progress(run: Path) -> Tuple[int, float]:
    """The latest steps and mean return. It reads only the end of a progress.csv that a run is writing."""
    try:
        with (run / PROGRESS).open("rb") as file:
            names = file.readline().split(b",")
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            cells = dict(zip(names, file.read().split(b"\n")[-2].split(b",")))
            return int(cells[b"timesteps"]), float(cells[b"return_mean"])
    except (OSError, ValueError, LookupError):
        return 0, math.nan


def read_monitor(path: Path) -> Monitor:
    numbers = array("d")
    with open_csv(path, MONITOR_COLUMNS) as file:
        header = _monitor_header(file)
        for score, length, seconds in file.number_rows(MONITOR_COLUMNS):
            if not (math.isfinite(score + seconds) and length >= 0 and length.is_integer()):
                raise file.error("an episode needs a finite return r, a whole length l and a finite time t")
            numbers.extend((score, length, seconds))
    env_id, episodes = str(header.get("env_id")), np.frombuffer(numbers).reshape(-1, 3)
    _refuse_totals(path, episodes)
    return Monitor(header["t_start"], "" if env_id == "None" else env_id, *episodes.T)


def _refuse_totals(path: Path, rows: np.ndarray) -> None:
    """With three rows or fewer, the last may be the others' sum by chance, as in 1, 2, 3."""
    if len(rows) > 3 and np.allclose(rows[:-1].sum(axis=0), rows[-1], rtol=1e-4):
        raise InputError(f"The last row of {path} is the sum of the others, as a spreadsheet adds one. Remove it.")


def _monitor_header(file: CsvFile) -> dict:
    """A spreadsheet cuts the line #{"t_start": ...} into cells at its commas, and quotes them."""
    for line in file.above:
        cells: List[str] = next(csv.reader([line], delimiter=file.separator), [])
        for text in (line, ",".join(cell for cell in cells if cell.strip())):
            with contextlib.suppress(ValueError, KeyError, TypeError):
                header = json.loads(text.strip().lstrip("#"))
                return {**header, "t_start": float(header["t_start"])}
    raise InputError(f'{file.path} is no monitor file: it lacks the line #{{"t_start": ...}} above r,l,t. Put it back.')


def _value(file: CsvFile, name: str, cell: str) -> Union[float, str]:
    if cell.isdecimal():
        return int(cell)
    if name in _COUNTS:
        number = file.number(cell, name)
        if not number.is_integer():
            raise file.error(f"{name} is '{cell}', and must be a whole number")
        return int(number)
    try:
        return file.parse(cell)
    except ValueError:
        return file.number(cell, name) if name in _NUMBERS else cell
