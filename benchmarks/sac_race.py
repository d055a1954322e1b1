"""Our SAC beside SB3's, one after the other on the same cores. `make peers` installs SB3.

Each is timed from its first step until its last 16 training episodes on HalfCheetah-v4 average the target. A mean of
100 would lag by 100,000 steps, which costs SB3 far more time than us. SB3 has the settings of rl-baselines3-zoo, and
the faster of one thread and one for each core.
"""

import argparse
import tempfile
from typing import Dict

from peers import Result, run_peer, show

import trpo_kfac
from trpo_kfac.storage.logs.table_readers import read_monitor
from trpo_kfac.system.cores import usable_cores

ENV, EPISODES = "HalfCheetah-v4", 16
SB3 = {"venv": ".venv-sb3", "package": "stable_baselines3", "algorithm": "SAC"}


def run_ours(seed: int, target: float) -> Result:
    result: Dict[str, float] = {"episodes": 0, "return_mean": -float("inf")}

    def has_arrived(iteration: trpo_kfac.Iteration) -> bool:
        row = iteration.metrics
        if row["episodes"] > result["episodes"]:
            result["return_mean"] = read_monitor(iteration.path / "monitor.csv").scores[-EPISODES:].mean()
        result.update(episodes=row["episodes"], seconds=row["elapsed"], steps=row["timesteps"])
        return bool(result["return_mean"] >= target)

    with tempfile.TemporaryDirectory() as folder:
        trpo_kfac.train("mujoco/sac", {"env.id": ENV, "seed": seed}, folder, callbacks=[has_arrived], progress=False)
    return result


def run_sb3(seed: int, target: float, seconds: float, threads: int, random_steps: int = 10_000) -> Result:
    order = {"env": ENV, "envs": 1, "processes": False, "normalize": False, "episodes": EPISODES}
    arguments = {"learning_starts": random_steps}
    return run_peer(SB3, **order, seed=seed, target=target, seconds=seconds, threads=threads, arguments=arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--target", type=float, default=6000)
    parser.add_argument("--patience", type=float, default=20, help="SB3 is stopped after this many times our time")
    arguments = parser.parse_args()
    seed, target = arguments.seed, arguments.target
    print(f"{ENV} to a return of {target:,g}, seed {seed}, on {usable_cores()} core(s)")
    ours = run_ours(seed, target)
    show("our SAC", ours, target)
    threads = max({1, usable_cores()}, key=lambda count: run_sb3(seed, target, 5, count, random_steps=0)["rate"])
    show(f"SB3 SAC, {threads} thread(s)", run_sb3(seed, target, arguments.patience * ours["seconds"], threads), target)


if __name__ == "__main__":
    main()
