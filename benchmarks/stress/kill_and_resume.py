"""Kills one run with SIGKILL at random moments, resuming each time, and checks what is left at the end.

One kill in five comes at a random time after the process starts. The others come at a random time after its first
new iteration. A checkpoint at every other iteration puts many of them in the middle of a save. With --sac, the run
saves its replay pool, which must hold every step at every iteration.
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
from typing import Dict, List

import psutil

from trpo_kfac.storage.logs.run_logs import Event
from trpo_kfac.storage.logs.table_readers import read_progress

COMMAND = [sys.executable, str(Path(__file__).resolve().parents[2] / "run.py")]
SETTINGS = ["env.backend=process", "env.workers=2", "checkpoint.every=2", "steps=2e6"]
ACKTR, ACKTR_MARK = ["env.id=CartPole-v1", "rollout.steps=64"], 475
SAC, SAC_MARK = ["env.id=Pendulum-v1", "algo=sac", "replay.save=true", "sac.random_steps=256"], -250


def last_row(run: Path) -> Dict[str, float]:
    return (read_progress(run) or [{"iteration": 0, "timesteps": 0}])[-1]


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
    """The step of every TensorBoard event that holds values."""
    steps = []
    for path in run.glob("events.out.tfevents.*"):
        data = path.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            steps += [event.step] * event.HasField("summary")
    return steps


def verdicts(run: Path, family: List[psutil.Process], is_sac: bool) -> Dict[str, bool]:
    rows = read_progress(run)
    lines = {name: len((run / f"{name}.csv").read_text().splitlines()) for name in ("progress", "monitor")}
    score = json.loads(subprocess.check_output([*COMMAND, "eval", str(run), "--json"]))["return_mean"]
    mark = SAC_MARK if is_sac else ACKTR_MARK
    pool = {"every step in the pool": all(row["replay_steps"] == row["timesteps"] for row in rows)} if is_sac else {}
    return {
        **pool,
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
    parser.add_argument("--sac", action="store_true")
    arguments = parser.parse_args()
    rng, family = random.Random(arguments.seed), []
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder)
        for kill in range(1, arguments.kills + 1):
            family += kill_once(run, SAC if arguments.sac else ACKTR, rng)
            torn = ", during a write" if list(run.rglob("*.partial")) else ""
            print(f"kill {kill} after iteration {last_row(run)['iteration']}{torn}", flush=True)
        steps = last_row(run)["timesteps"] + 30_000
        subprocess.run([*COMMAND, "resume", str(run), f"steps={steps}"], check=True)
        results = verdicts(run, family, arguments.sac)
    for claim, holds in results.items():
        print("ok    " if holds else "FAILED", claim)
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
