"""What differs between the config that a checkpoint was saved with and the one that is asked for."""

import json
import os
from typing import Any, List, NamedTuple

from trpo_kfac.config.load import KEYS, flat_values
from trpo_kfac.config.schema import Config


class Change(NamedTuple):
    name: str
    old: Any
    new: Any

    def __str__(self) -> str:
        return f"{self.name}: {json.dumps(self.old, ensure_ascii=False)} -> {json.dumps(self.new, ensure_ascii=False)}"

    @property
    def applies(self) -> bool:
        """Whether a stored learner can go on under it. A user's own code may move: it is checked by its shapes."""
        rule = KEYS[self.name].rule
        return not rule.fixed or (rule.importable and ":" in self.old and _name(self.old) == _name(self.new))

    @property
    def is_move(self) -> bool:
        """Whether it only follows a file of the user's to another folder: the old one is gone."""
        if not (isinstance(self.old, str) and isinstance(self.new, str) and ".py:" in self.old):
            return False
        return os.path.basename(self.old) == os.path.basename(self.new) and not os.path.exists(
            self.old.rpartition(":")[0]
        )


def _name(import_path: str) -> str:
    return import_path.rpartition(":")[2]


def changes(old: Config, new: Config) -> List[Change]:
    before, after = flat_values(old), flat_values(new)
    return [Change(name, value, after[name]) for name, value in before.items() if after.get(name, value) != value]
