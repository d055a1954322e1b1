"""A replay pool on disk: pieces in RUN/replay, each with the steps between two checkpoints.

A piece is written before the first checkpoint that lists it, and is deleted only after the last two don't. So a kill at
any moment leaves every piece that the newest checkpoint needs.
"""

import contextlib
from pathlib import Path
from typing import Any, Dict, Iterator, List

from trpo_kfac.messages.errors import InputError
from trpo_kfac.messages.notes import say
from trpo_kfac.rollouts.replay import ReplayPool, Steps
from trpo_kfac.rundir.checkpoint import Checkpoint, Damaged, read_checkpoint, write_checkpoint

FOLDER = "replay"
FORMAT = "trpo_kfac replay piece"
Piece = List[int]  # its first step and its end, counted over the whole run


def _path(run: Path, piece: Piece) -> Path:
    return run / FOLDER / f"steps_{piece[0]:010d}_{piece[1]:010d}.npz"


class ReplayFiles:
    def __init__(self, pool: ReplayPool, reading: Dict[str, Any]) -> None:
        """`reading` holds the settings that give the stored arrays their meaning."""
        self._pool, self._reading = pool, reading
        self.pieces: List[Piece] = []  # oldest first
        self._saved = 0  # `pool.added` at the last save

    @contextlib.contextmanager
    def saving(self, run: Path, timesteps: int) -> Iterator[None]:
        pool, before = self._pool, self.pieces
        count = min(pool.added - self._saved, pool.span)
        if count:
            piece = [timesteps - count, timesteps]
            (run / FOLDER).mkdir(exist_ok=True)
            write_checkpoint(
                _path(run, piece), Checkpoint(0, timesteps, self._reading, {}, pool.latest(count)._asdict()), FORMAT
            )
            self.pieces = [*(each for each in before if each[1] > timesteps - pool.span), piece]
            self._saved = pool.added
        yield
        needed = {_path(run, each) for each in [*before, *self.pieces]}
        for path in set((run / FOLDER).glob("steps_*.npz")) - needed if count else ():
            path.unlink()

    def load(self, run: Path, pieces: List[Piece]) -> None:
        """What lies before a piece that can't be read is left out too, because the pool's steps follow one another."""
        for piece in pieces:
            try:
                stored = read_checkpoint(_path(run, piece), FORMAT)
            except Damaged as damage:
                say(f"warning: {damage} The pool goes without steps {pieces[0][0]:,} to {piece[1]:,}.")
                self._pool.clear()
                self.pieces = []
                continue
            changed = [f"{name}={value}" for name, value in stored.config.items() if self._reading[name] != value]
            if changed:
                raise InputError(
                    f"The saved replay pool was collected with {' '.join(changed)}. Keep that, or go on without the "
                    "pool by adding replay.save=false."
                )
            self._pool.add(Steps(**stored.state))
            self.pieces.append(piece)
        self._saved = self._pool.added
