"""What training hands to the caller."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Dict

if TYPE_CHECKING:
    from trpo_kfac.agents.policy import Policy
    from trpo_kfac.training.env_control import EnvControl


@dataclasses.dataclass(frozen=True)
class Iteration:
    """What a callback gets after each iteration. If it returns True, the run saves and stops."""

    metrics: Dict[str, float]  # the iteration's row of progress.csv
    policy: "Policy"  # the live policy, until the run ends
    path: Path  # the run's folder
    env: "EnvControl"  # `call` and `set` reach every copy of the training env
    log: Callable[[str, float], None]  # adds a column of your own to this row


@dataclasses.dataclass(frozen=True)
class RunResult:
    """How a run ended. It serves as the path of its folder too: `load(train(...))` works."""

    path: Path
    reason: str  # "steps", "target_return", "time_limit" or "callback"
    metrics: Dict[str, float]  # the last row of progress.csv

    def __fspath__(self) -> str:
        return str(self.path)


Callback = Callable[[Iteration], Any]
