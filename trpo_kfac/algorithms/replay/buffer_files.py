"""A replay buffer on disk: pieces in RUN/replay, each with the steps between two checkpoints.

A piece is written before the first checkpoint that lists it, and is deleted only after the last two don't. So a kill at
any moment leaves every piece that the newest checkpoint needs.
"""

import contextlib
from pathlib import Path
from typing import Any, Dict, Iterator, List

from trpo_kfac.algorithms.replay.buffer import ReplayBuffer, Steps
from trpo_kfac.messages import InputError, say
from trpo_kfac.storage.checkpoint import Checkpoint, Damaged, read_checkpoint, write_checkpoint

FOLDER = "replay"
FORMAT = "trpo_kfac replay piece"
Piece = List[int]  # its first step and its end, counted over the whole run


def _path(run: Path, piece: Piece) -> Path:
    return run / FOLDER / f"steps_{piece[0]:010d}_{piece[1]:010d}.npz"


class ReplayFiles:
    def __init__(self, buffer: ReplayBuffer, reading: Dict[str, Any]) -> None:
        """`reading` holds the settings that give the stored arrays their meaning."""
        self._buffer, self._reading = buffer, reading
        self.pieces: List[Piece] = []  # oldest first
        self._saved = 0  # `buffer.added` at the last save

    @contextlib.contextmanager
    def saving(self, run: Path, timesteps: int) -> Iterator[None]:
        buffer, before = self._buffer, self.pieces
        count = min(buffer.added - self._saved, buffer.span)
        if count:
            piece = [timesteps - count, timesteps]
            (run / FOLDER).mkdir(exist_ok=True)
            write_checkpoint(
                _path(run, piece), Checkpoint(0, timesteps, self._reading, {}, buffer.latest(count)._asdict()), FORMAT
            )
            self.pieces = [*(each for each in before if each[1] > timesteps - buffer.span), piece]
            self._saved = buffer.added
        yield
        needed = {_path(run, each) for each in [*before, *self.pieces]}
        for path in set((run / FOLDER).glob("steps_*.npz")) - needed if count else ():
            path.unlink()

    def load(self, run: Path, pieces: List[Piece]) -> None:
        """The pieces before a damaged one are left out too, because the buffer's steps must follow one another."""
        for piece in pieces:
            try:
                stored = read_checkpoint(_path(run, piece), FORMAT)
            except Damaged as damage:
                say(f"warning: {damage} The buffer goes without steps {pieces[0][0]:,} to {piece[1]:,}.")
                self._buffer.clear()
                self.pieces = []
                continue
            changed = [f"{name}={value}" for name, value in stored.config.items() if self._reading[name] != value]
            if changed:
                raise InputError(
                    f"The saved replay buffer was collected with {' '.join(changed)}. Keep that, or resume without the "
                    "buffer by adding replay.save=false."
                )
            self._buffer.add(Steps(**stored.state))
            self.pieces.append(piece)
        self._saved = self._buffer.added
