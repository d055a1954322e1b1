"""Kills one run with SIGKILL at random moments, resuming each time, and checks what is left at the end.

One kill in five comes at a random time after the process starts. The others come at a random time after its first
new iteration. A checkpoint at every other iteration puts many of them in the middle of a save. A replay buffer must
hold every step at every iteration, and every row that was ever logged must be in a log or beside it.
"""

import argparse
import json
import random
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Dict, List, Set

import psutil

from trpo_kfac.storage.logs.run_logs import Event
from trpo_kfac.storage.logs.table_readers import read_progress

COMMAND = [sys.executable, str(Path(__file__).resolve().parents[2] / "run.py")]
SETTINGS = ["env.backend=process", "env.workers=2", "checkpoint.every=2", "steps=2e5"]
TASKS = {  # the settings, and the return that the run must reach
    "acktr": (["env.id=CartPole-v1", "rollout.steps=64", "steps=2e6"], 475),
    "sac": (["env.id=Pendulum-v1", "algo=sac"], -250),
    "knac": (["env.id=Pendulum-v1", "algo=knac"], -250),
}


def last_row(run: Path) -> Dict[str, float]:
    return (read_progress(run) or [{"iteration": 0, "timesteps": 0}])[-1]


def whole_rows(run: Path, pattern: str) -> Set[str]:
    return {line for path in run.glob(pattern) if path.name[0] != "." for line in path.read_text().split("\n")[1:-1]}


def kill_once(run: Path, settings: List[str], rng: random.Random) -> List[psutil.Process]:
    """Returns the processes that it had started."""
    started = (run / "config.yaml").exists()
    words = ["resume", str(run)] if started else ["train", *SETTINGS, *settings, "--out", str(run)]
    before, process = last_row(run), subprocess.Popen([*COMMAND, *words], stderr=subprocess.DEVNULL)
    if rng.random() < 0.2:
        time.sleep(rng.uniform(0, 3))
    else:
        while last_row(run).get("elapsed", 0) <= before.get("elapsed", 0) and process.poll() is None:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 0.4))
    if process.poll() is not None:
        sys.exit(f"The run ended by itself, with exit code {process.returncode}.")
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    return family


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def event_steps(run: Path) -> List[int]:
    """The step of every TensorBoard event that holds a row. Columns that are added to a row follow in another."""
    steps = []
    for path in run.glob("events.out.tfevents.*"):
        data = path.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            steps += [event.step] * any(value.tag == "iteration" for value in event.summary.value)
    return steps


def verdicts(run: Path, family: List[psutil.Process], algo: str, logged: Set[str]) -> Dict[str, bool]:
    rows = read_progress(run)
    lines = {name: len((run / f"{name}.csv").read_text().splitlines()) for name in ("progress", "monitor")}
    score = json.loads(subprocess.check_output([*COMMAND, "eval", str(run), "--json"]))["return_mean"]
    mark, has_all = TASKS[algo][1], all(row.get("replay_steps", row["timesteps"]) == row["timesteps"] for row in rows)
    return {
        **({"every step in the replay buffer": has_all} if algo != "acktr" else {}),
        f"none of {len(logged)} logged rows lost": logged <= whole_rows(run, "*.csv*"),
        f"each of {len(rows)} iterations once": [row["iteration"] for row in rows] == list(range(1, lines["progress"])),
        f"each of {rows[-1]['episodes']} episodes once": lines["monitor"] == rows[-1]["episodes"] + 2,
        "TensorBoard events match": event_steps(run) == [row["timesteps"] for row in rows],
        "no partial file": not list(run.rglob("*.partial")),
        f"none of {len(family)} workers left": not any(map(is_alive, family)),
        f"a return of {score:.0f}, of {mark} needed": score >= mark,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--algo", choices=list(TASKS), default="acktr")
    arguments = parser.parse_args()
    rng, family = random.Random(arguments.seed), []
    logged: Set[str] = set()
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder)
        for kill in range(1, arguments.kills + 1):
            family += kill_once(run, TASKS[arguments.algo][0], rng)
            logged |= whole_rows(run, "*.csv")
            torn = ", during a write" if list(run.rglob("*.partial")) else ""
            print(f"kill {kill} after iteration {last_row(run)['iteration']}{torn}", flush=True)
        steps = last_row(run)["timesteps"] + 30_000
        subprocess.run([*COMMAND, "resume", str(run), f"steps={steps}"], check=True)
        results = verdicts(run, family, arguments.algo, logged)
    for claim, holds in results.items():
        print("ok    " if holds else "FAILED", claim)
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
