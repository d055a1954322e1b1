"""ACKTR beside stable-baselines' ACKTR, sb3-contrib's TRPO and SB3's PPO, one after another on this machine.

`speed` is steps a second on HalfCheetah-v4 after the first iteration. All have batches of 2,048 and otherwise their
defaults, so our networks are 128 wide and the peers' 64. Each peer counts with its fastest way to run the envs.
`race` is the time from the first step until the last 100 training episodes average a target. There the peers have their
published tuned settings. `make peers` installs them.
"""

import argparse
import itertools
import json
import subprocess
from pathlib import Path
from typing import Any, Dict, List

from timing import Row, rows_until, steps_per_second

from trpo_kfac.cluster.cores import usable_cores
from trpo_kfac.config import yaml_text

HERE = Path(__file__).resolve().parent
PEERS = yaml_text.parse((HERE / "peers.yaml").read_bytes(), "peers.yaml")
TARGETS = {"HalfCheetah-v4": 3000, "Hopper-v4": 2000}
BATCH, SPEED_SECONDS = 2048, 5.0
Result = Dict[str, float]


def peer_command(peer: Dict[str, Any], **order: Any) -> List[str]:
    python = HERE.parent / peer["venv"] / "bin/python"
    if not python.exists():
        raise SystemExit(f"{python} is missing. Run `make peers`.")
    order = {"package": peer["package"], "algorithm": peer["algorithm"], **order}
    return [str(python), str(HERE / "peer_run.py"), json.dumps(order)]


def run_peer(peer: Dict[str, Any], **order: Any) -> Result:
    done = subprocess.run(peer_command(peer, **order), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{peer['package']} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def run_ours(env: str, seed: int, target: float, seconds: float) -> Result:
    def enough(rows: List[Row]) -> bool:
        return len(rows) > 1 and (rows[-1]["return_mean"] >= target or rows[-1]["elapsed"] > seconds)

    first, *_, last = rows_until("mujoco/acktr", {"env.id": env, "seed": seed}, enough)
    rate = steps_per_second(first, last)
    return {"seconds": last["elapsed"], "steps": last["timesteps"], "rate": rate, "return_mean": last["return_mean"]}


def speed(seed: int) -> None:
    """Ours is timed again right after each peer's best, so that both meet the same load on the machine."""
    task = {"env": "HalfCheetah-v4", "seed": seed, "target": float("inf"), "seconds": SPEED_SECONDS}
    print(f"HalfCheetah-v4 on {usable_cores()} cores, steps a second")
    for name, peer in PEERS.items():
        orders = [
            {"envs": 16, "processes": processes, "threads": threads, "arguments": {"n_steps": BATCH // 16}}
            for processes, threads in itertools.product((False, True), sorted({1, usable_cores()}))
        ]
        best = max(orders, key=lambda order: run_peer(peer, **task, **order)["rate"])
        theirs, ours = run_peer(peer, **task, **best)["rate"], run_ours(**task)["rate"]
        way = f"16 envs in {'16 processes' if best['processes'] else 'one process'}, {best['threads']} thread(s)"
        print(f"  {name:23} {theirs:6,.0f}   ours {ours:6,.0f}   {ours / theirs:4.1f} times   ({way})", flush=True)


def race(seed: int, minutes: float) -> None:
    for env, target in TARGETS.items():
        task = {"env": env, "seed": seed, "target": target, "seconds": 60 * minutes}
        print(f"{env} to a return of {target:,}, seed {seed}, within {minutes:g} minutes and 1M steps")
        show("our ACKTR", run_ours(**task), target)
        for name, peer in PEERS.items():
            show(name, run_peer(peer, **task, processes=False, threads=1, **peer["tuned"][env]), target)


def show(name: str, result: Result, target: float) -> None:
    miss = "" if result["return_mean"] >= target else f"   not reached: at {result['return_mean']:,.4g}"
    print(f"  {name:23} {result['seconds']:6.1f} s {result['steps']:10,.0f} steps{miss}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("speed", "race"))
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--minutes", type=float, default=5, help="after which a runner in the race is stopped")
    arguments = parser.parse_args()
    if arguments.part == "speed":
        speed(arguments.seed)
    else:
        race(arguments.seed, arguments.minutes)


if __name__ == "__main__":
    main()
