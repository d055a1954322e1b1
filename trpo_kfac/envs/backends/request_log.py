"""The requests that a second set of copies may have to repeat. They grow with the run, so they go to a file."""

import io
import tempfile
from typing import Any, Iterator, Tuple

import numpy as np
from numpy.lib.format import read_array, write_array

MOST_BYTES_IN_RAM = 2**20
_ACTIONS, _ORDER, _RESET = range(3)


class RequestLog:
    """A request is an array of actions, a packed order, or "reset". Each comes with the checksum of its reply."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MOST_BYTES_IN_RAM)  # noqa: SIM115
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Tuple[Any, int]]:
        self._file.seek(0)
        for _ in range(self._count):
            kind, checksum = read_array(self._file).tolist()
            content = read_array(self._file)
            yield {_ACTIONS: content, _ORDER: content.tobytes(), _RESET: "reset"}[kind], checksum

    def add(self, request: Any, checksum: int) -> None:
        if isinstance(request, np.ndarray):
            kind, content = _ACTIONS, request
        elif isinstance(request, bytes):
            kind, content = _ORDER, np.frombuffer(request, np.uint8)
        else:
            kind, content = _RESET, np.zeros(0)
        self._file.seek(0, io.SEEK_END)
        write_array(self._file, np.array([kind, checksum], np.int64))
        write_array(self._file, content, allow_pickle=False)
        self._count += 1

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._count = 0

    def close(self) -> None:
        self._file.close()
