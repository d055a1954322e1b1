"""Each task's two reference scores, from a CSV file."""

import math
from pathlib import Path
from typing import Dict, Mapping, NamedTuple, Optional

import numpy as np

from trpo_kfac.messages import InputError
from trpo_kfac.storage.logs.csv_reader import open_csv

_OTHER_NAMES = {
    "task": "env env_id env.id environment game name id",
    "random": "low min minimum min_score random_score ref_min_score",
    "reference": "high max maximum max_score reference_score ref_max_score human human_score expert expert_score",
}
_ALIASES = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}


class Reference(NamedTuple):
    random: float  # the return that counts as 0
    reference: float  # and as 1

    def normalised(self, returns: np.ndarray) -> np.ndarray:
        return (returns - self.random) / (self.reference - self.random)


References = Mapping[str, Reference]  # by a task's name in lower case


def read_references(path: Path) -> References:
    """With only the columns task and reference, `random` is 0."""
    found: Dict[str, Reference] = {}
    with open_csv(path, ("task", "reference"), ("random",), _ALIASES) as file:
        unknown = [name for name in file.columns if name and name not in _OTHER_NAMES]
        if unknown and "random" not in file.columns:
            raise InputError(
                f"{path} has no column `random`, and its '{unknown[0]}' may be meant as that. Rename or remove it."
            )
        for cells in file.rows():
            row = dict(zip(file.columns, cells))
            task, own = (
                row["task"].strip(),
                Reference(*(file.number(row.get(name, "0"), name) for name in Reference._fields)),
            )
            if not (task and math.isfinite(own.random + own.reference)):
                raise file.error("a row needs a task and its scores")
            if own.reference <= own.random:
                raise file.error(
                    f"the reference of {task}, {own.reference:g}, is not above its random score, {own.random:g}"
                )
            if found.setdefault(task.casefold(), own) != own:
                raise file.error(f"{task} is there twice, with different scores")
    return found


def reference_for(references: References, *names: str) -> Optional[Reference]:
    """By the first of a task's names that is listed."""
    return next(filter(None, (references.get(name.casefold()) for name in names)), None)
