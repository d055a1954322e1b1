"""Reads the `*monitor.csv` folders of openai/baselines and stable-baselines."""

import csv
import json
import math
import re
from pathlib import Path
from typing import Dict, List, NamedTuple, Sequence, Tuple

import numpy as np

from trpo_kfac.messages.errors import InputError
from trpo_kfac.reports.statistics import trailing_mean
from trpo_kfac.training.tally import WINDOW

_SEED = re.compile(r"(^|[-_. ]+)((seed|run|s)[-_= ]?)?\d+$|[-_. ]*(seed|run)[-_= ]?\d+", re.IGNORECASE)
_PLAIN = ("", "log", "logs", "monitor", "monitors", "train")

Episode = Tuple[float, float, float]  # Unix time of its end, return, length


class EpisodeLog(NamedTuple):
    env_id: str  # empty if the files name none
    columns: Dict[str, np.ndarray]  # a row for each episode, as in progress.csv


def files_in(path: Path) -> List[Path]:
    return sorted(file for file in path.glob("*monitor.csv") if file.is_file())


def read_folder(path: Path) -> EpisodeLog:
    """The files are the envs of one run, and are merged by time."""
    env_ids, starts, logs = zip(*map(_read_file, files_in(path)))
    named = sorted(set(env_ids) - {""})
    if len(named) > 1:
        raise InputError(f"The monitor files in {path} are of {' and '.join(named)}. Give each run its own folder.")
    episodes = sorted((episode for log in logs for episode in log), key=lambda episode: episode[0])
    times, scores, lengths = np.array(episodes).reshape(-1, 3).T
    means = trailing_mean(scores, WINDOW)
    columns = {"timesteps": np.cumsum(lengths), "elapsed": times - min(starts), "return_mean": means}
    return EpisodeLog("".join(named), columns)


def method_name(parts: Sequence[str], env_id: str) -> str:
    """The innermost folder's name that says more than an env and a seed: `ppo` for ppo/Hopper-v4_2."""
    for part in reversed(parts):
        name = _SEED.sub("", part.replace(env_id, "") if env_id else part).strip("-_. ")
        if name.lower() not in _PLAIN:
            return name
    return "peer"


def _read_file(path: Path) -> Tuple[str, float, List[Episode]]:
    try:
        text = path.read_bytes().decode("utf-8-sig", "replace").replace("\0", "")
        first, *lines = text.splitlines()
        header = json.loads(first[1:])
        start, rows = float(header["t_start"]), csv.DictReader(filter(None, lines))
        if not {"r", "l", "t"} <= set(rows.fieldnames or "rlt"):
            raise ValueError
        cells = [(row["t"], row["r"], row["l"]) for row in rows]
    except (OSError, ValueError, KeyError, TypeError, csv.Error):
        raise InputError(
            f'{path} is no monitor file: it must start with #{{"t_start": ...}} and then r,l,t. Mend or move it.'
        ) from None
    episodes = []
    for number, row in enumerate(cells, 1):
        try:
            seconds, score, length = map(float, row)
            if not math.isfinite(seconds + score + length):
                raise ValueError
            episodes.append((start + seconds, score, length))
        except (TypeError, ValueError):
            if number < len(cells):  # the last may have been cut short
                raise InputError(
                    f"Episode {number} of {path} is not three finite numbers. Mend or remove it."
                ) from None
    env_id = str(header.get("env_id"))
    return "" if env_id == "None" else env_id, start, episodes
