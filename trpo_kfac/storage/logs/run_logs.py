"""All of a run's logs, kept in step with its checkpoints."""

import contextlib
from pathlib import Path
from typing import Iterable, Mapping, Sequence, Tuple

from trpo_kfac.storage.logs.events import EventFile
from trpo_kfac.storage.logs.table_readers import read_progress, read_progress_with_notes
from trpo_kfac.storage.logs.table_writers import MonitorTable, ProgressTable


class Logs:
    """Opens them as they were after `iteration` iterations and `episodes` episodes."""

    def __init__(self, run: Path, env_id: str, start_time: float, iteration: int, episodes: int) -> None:
        rows = [row for row in read_progress_with_notes(run) if int(row["iteration"]) <= iteration]
        self._progress = ProgressTable(run, rows)
        self._monitor = MonitorTable(run, env_id, start_time, episodes)
        self._events = EventFile(run, start_time)
        for row in read_progress(run):
            self._events.add(row)

    def add(self, row: Mapping[str, float], episodes: Iterable[Tuple[float, int]]) -> None:
        """One iteration's row, and the score and length of each episode that finished in it."""
        self._monitor.add(episodes, row["elapsed"])
        self._progress.add(row)
        self._events.add(row)

    def amend(self, row: Mapping[str, float], added: Sequence[str]) -> None:
        """The latest row again, now with the `added` columns."""
        self._progress.replace_last(row)
        self._events.add(row, added)

    def sync(self) -> None:
        """Call before a checkpoint, which must never be ahead of the logs."""
        self._progress.file.sync()
        self._monitor.file.sync()

    def close(self) -> None:
        self._progress.file.close()
        self._monitor.file.close()
        with contextlib.suppress(OSError):  # each event was flushed, so a failure has been raised already
            self._events.close()
