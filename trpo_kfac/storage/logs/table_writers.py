"""Writes progress.csv and monitor.csv. Opening one cuts it back to the checkpoint that the run resumes from."""

import csv
import io
import itertools
import json
import math
import os
from pathlib import Path
from typing import Any, Dict, Iterable, List, Mapping, Sequence, Tuple

import numpy as np

from trpo_kfac.messages import say
from trpo_kfac.storage.atomic import replacing, write_text
from trpo_kfac.storage.logs import table_readers
from trpo_kfac.storage.logs.table_readers import MONITOR, PROGRESS, Row, has_lines, read_progress_with_notes


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _cell(value: Any) -> str:
    return str(value) if isinstance(value, (int, str)) else f"{value:.9g}"


def _keep_what_goes(path: Path, text: str, header_lines: int = 0) -> None:
    """Call before `text` replaces the file. One that is only cut back starts with it, and its later rows are kept.

    Any other was saved by another program, and is kept whole.
    """
    old, new = path.read_bytes() if has_lines(path) else b"", text.encode("utf-8")
    if old and not old.startswith(new):
        copy = _write_beside(path, "edited", old)
        say(f"{path} was saved by another program. It is written in the plain form again, and kept as {copy.name}.")
    elif header_lines and old.count(b"\n", len(new)) > header_lines * (not new):
        header = b"".join(new.splitlines(keepends=True)[:header_lines])
        copy = _write_beside(path, "dropped", header + old[len(new) :])
        say(f"The rows of {path} that are later than the checkpoint are moved to {copy.name}.")


def _write_beside(path: Path, kind: str, content: bytes) -> Path:
    copies = (path.with_name(f"{path.name}.{kind}_{number}") for number in itertools.count(1))
    copy = next(each for each in copies if not each.exists())
    with replacing(copy) as file:
        file.write(content)
    return copy


class _AppendedFile:
    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._start(text)

    def _start(self, text: str) -> None:
        write_text(self._path, text)
        self._file = self._path.open("a+b", buffering=0)

    def take_back(self) -> None:
        """An editor saves by putting a new file in the place of ours, which would then get the later rows unseen."""
        if not (self._path.exists() and os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))):
            self._file.seek(0)
            text = self._file.read().decode("utf-8")
            _keep_what_goes(self._path, text)
            self._file.close()
            self._start(text)

    def append(self, text: str) -> None:
        self.take_back()
        data = text.encode("utf-8")
        while data:
            data = data[self._file.write(data) :]

    def drop_end(self, text: str) -> None:
        """Take back the last `append`."""
        self.take_back()
        self._file.truncate(os.fstat(self._file.fileno()).st_size - len(text.encode("utf-8")))

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


class ProgressTable:
    """A row for each iteration. A column that appears later is NaN in the earlier rows."""

    def __init__(self, run: Path, rows: Sequence[Row]) -> None:
        self._run, self._columns = run, list(rows[0]) if rows else []
        text = self._text(rows)
        _keep_what_goes(run / PROGRESS, text, header_lines=1)
        self.file = _AppendedFile(run / PROGRESS, text)
        self._last_row: Mapping[str, Any] = rows[-1] if rows else {}
        self._last_line = _csv([self._cells(self._last_row)])

    def add(self, row: Mapping[str, float]) -> None:
        new = [name for name in row if name not in self._columns]
        if new:
            self.file.take_back()
            self.file.close()
            self._columns += new
            self.file = _AppendedFile(self._run / PROGRESS, self._text(read_progress_with_notes(self._run)))
        self._last_row = row
        self._last_line = _csv([self._cells(row)])
        self.file.append(self._last_line)

    def replace_last(self, row: Mapping[str, float]) -> None:
        """A kill in between loses a row that no checkpoint has yet."""
        self.file.drop_end(self._last_line)
        notes: Dict[str, Any] = {name: cell for name, cell in self._last_row.items() if isinstance(cell, str)}
        self.add({**row, **notes})

    def _cells(self, row: Mapping[str, Any]) -> List[str]:
        return [_cell(row.get(name, math.nan)) for name in self._columns]

    def _text(self, rows: Sequence[Row]) -> str:
        return _csv([self._columns, *map(self._cells, rows)]) if self._columns else ""


class MonitorTable:
    """A row for each training episode, in the format of openai/baselines and stable-baselines."""

    def __init__(self, run: Path, env_id: str, start_time: float, episodes: int) -> None:
        path, rows = run / MONITOR, ""
        if has_lines(path) and (episodes or path.read_bytes().count(b"\n") > 2):
            old = table_readers.read_monitor(path)
            kept = np.argsort(old.seconds, kind="stable")[:episodes]
            rows = "".join(map(_episode_line, old.scores[kept], old.lengths[kept], old.seconds[kept]))
            _keep_what_goes(path, _monitor_header(old.env_id, old.start) + rows, header_lines=2)
        self.file = _AppendedFile(
            path, _monitor_header(os.path.basename(env_id) if ".py:" in env_id else env_id, start_time) + rows
        )

    def add(self, episodes: Iterable[Tuple[float, int]], elapsed: float) -> None:
        self.file.append("".join(_episode_line(score, length, elapsed) for score, length in episodes))


def _monitor_header(env_id: str, start_time: float) -> str:
    return f"#{json.dumps({'t_start': start_time, 'env_id': env_id})}\nr,l,t\n"


def _episode_line(score: float, length: float, seconds: float) -> str:
    return f"{score:.9g},{length:.0f},{seconds:.3f}\n"
