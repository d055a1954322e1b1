"""The checkpoints/ folder of a run: numbered checkpoints, and the best one."""

import re
from pathlib import Path
from typing import Dict, Optional

from trpo_kfac.messages import say
from trpo_kfac.storage.checkpoint import Checkpoint, Damaged, read_checkpoint, write_checkpoint

_NUMBERED = re.compile(r"iteration_(\d+)\.npz")


def numbered_name(iteration: int) -> str:
    return f"iteration_{iteration:07d}.npz"


class CheckpointStore:
    def __init__(self, run: Path) -> None:
        self.folder = run / "checkpoints"
        self.best_path = self.folder / "best.npz"

    def numbered(self) -> Dict[int, Path]:
        """By iteration, oldest first."""
        matches = [(_NUMBERED.fullmatch(path.name), path) for path in self.folder.glob("*.npz")]
        return dict(sorted((int(match[1]), path) for match, path in matches if match))

    def save(self, checkpoint: Checkpoint, keep: Optional[int]) -> None:
        """Older ones go only once the new one is safe on disk."""
        self.folder.mkdir(exist_ok=True)
        write_checkpoint(self.folder / numbered_name(checkpoint.iteration), checkpoint)
        so_far = [path for iteration, path in self.numbered().items() if iteration <= checkpoint.iteration]
        for path in so_far[:-keep] if keep else []:
            path.unlink()

    def save_best(self, checkpoint: Checkpoint) -> None:
        write_checkpoint(self.best_path, checkpoint)

    def last_good(self) -> Optional[Checkpoint]:
        """The newest that can be read, saying which were passed over. The best one is the last resort."""
        paths = [*reversed(list(self.numbered().values())), *self.folder.glob(self.best_path.name)]
        for path in paths:
            try:
                checkpoint = read_checkpoint(path)
            except Damaged as damage:
                say(f"warning: {damage}")
                continue
            if path != paths[0] or path == self.best_path:
                say(f"Using the last good checkpoint, {path} (iteration {checkpoint.iteration}).")
            return checkpoint
        return None
