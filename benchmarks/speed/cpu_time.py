"""Where the CPU time of an ACKTR run goes, in microseconds for each env step.

The run has one core, so its parts take turns and add up to the whole. A part's time leaves out the parts that it calls.
"""

import argparse
import collections
import functools
import os
import time
from typing import Any, Callable, DefaultDict, List, Tuple

from timing import Row, rows_until

from trpo_kfac.agents.agent import Agent
from trpo_kfac.agents.collector import Collector
from trpo_kfac.algorithms.on_policy.acktr import Acktr
from trpo_kfac.algorithms.on_policy.critic import Critic
from trpo_kfac.algorithms.on_policy.learner import OnPolicyLearner
from trpo_kfac.algorithms.stepper import Curvature
from trpo_kfac.envs.backends.envpool_backend import PoolEnvs
from trpo_kfac.kfac.preconditioner import Preconditioner

UNTIMED_ITERATIONS = 5
# A name that starts with a comma is appended to that of the part which called it.
PARTS: List[Tuple[Any, str, str]] = [
    (PoolEnvs, "step", "simulator"),
    (Agent, "sample", "acting"),
    (Collector, "collect", "Python between those"),
    (OnPolicyLearner, "values", "values and rewards"),
    (OnPolicyLearner, "shape_rewards", "values and rewards"),
    (OnPolicyLearner, "update", "advantages, old policy, normaliser and columns"),
    (Acktr, "update", "actor"),
    (Acktr, "_take", ", line search"),
    (Critic, "fit", "critic"),
    (Curvature, "observe", ", factors"),
    (Preconditioner, "_invert", ", inverting"),
]


class Accounts:
    def __init__(self) -> None:
        self.seconds: DefaultDict[str, float] = collections.defaultdict(float)
        self._open, self._since = ["logging and checkpoints"], time.process_time()

    def charging(self, function: Callable[..., Any], name: str) -> Callable[..., Any]:
        @functools.wraps(function)
        def charged(*arguments: Any, **keywords: Any) -> Any:
            self._settle()
            self._open.append(self._open[-1] + name if name.startswith(",") else name)
            try:
                return function(*arguments, **keywords)
            finally:
                self._settle()
                self._open.pop()

        return charged

    def _settle(self) -> None:
        before, self._since = self._since, time.process_time()
        self.seconds[self._open[-1]] += self._since - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--iterations", type=int, default=100)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    accounts = Accounts()
    for owner, method, name in PARTS:
        setattr(owner, method, accounts.charging(getattr(owner, method), name))

    def enough(rows: List[Row]) -> bool:
        if len(rows) == UNTIMED_ITERATIONS:
            accounts.seconds.clear()
        return len(rows) == UNTIMED_ITERATIONS + arguments.iterations

    rows = rows_until("mujoco/acktr", ["threads=1", *arguments.overrides], enough)
    steps, total = rows[-1]["timesteps"] - rows[UNTIMED_ITERATIONS - 1]["timesteps"], sum(accounts.seconds.values())
    for name, seconds in [*sorted(accounts.seconds.items()), ("all", total)]:
        print(f"{name:36} {1e6 * seconds / steps:6.1f} µs {seconds / total:7.1%}")


if __name__ == "__main__":
    main()
