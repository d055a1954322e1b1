"""KNAC, ACKTR and our SAC beside the SACs of SB3 and SBX, one after another on the same cores.

`make peers` installs the last two.
Each is timed from its first step until its last 16 training episodes average the target. A mean of 100 would lag by
100,000 steps, which costs a slow runner far more time. KNAC has nothing set but the env, the steps and the seed. The
peers have the settings of rl-baselines3-zoo, with one update for each step, and 16 envs on envpool as we do. SB3 has
the faster of one thread and one for each core, and SBX has all cores.
"""

import argparse
import csv
import tempfile
from pathlib import Path
from typing import Any, Dict, List, Optional

from matplotlib.figure import Figure
from peers import run_peer, show

import trpo_kfac
from trpo_kfac.envs.backends.envpool_backend import env_options
from trpo_kfac.storage.logs.table_readers import read_monitor
from trpo_kfac.system.cores import usable_cores

TARGETS = {"HalfCheetah-v4": 6000, "Walker2d-v4": 2500}
EPISODES, ENVS = 16, 16
KNAC = {"algo": "knac", "steps": 200_000}
OURS = {"ACKTR": "mujoco/acktr", "our SAC": "mujoco/sac"}
PEERS = {"SBX SAC": "sbx", "SB3 SAC": "stable_baselines3"}
PATIENCE = {"ACKTR": 6, "our SAC": 6, "SBX SAC": 5, "SB3 SAC": 20}  # it is stopped after this many times KNAC's time
Result = Dict[str, Any]  # that of `peers.py`, with a "curve" of [seconds, steps, return]


def run_ours(config: Any, env: str, seed: int, seconds: float) -> Result:
    result: Result = {"episodes": 0, "return_mean": -float("inf"), "curve": []}

    def is_done(iteration: trpo_kfac.Iteration) -> bool:
        row = iteration.metrics
        if row["episodes"] > result["episodes"]:
            result["return_mean"] = read_monitor(iteration.path / "monitor.csv").scores[-EPISODES:].mean()
            result["curve"].append([row["elapsed"], row["timesteps"], result["return_mean"]])
        result.update(episodes=row["episodes"], seconds=row["elapsed"], steps=row["timesteps"])
        return bool(result["return_mean"] >= TARGETS[env] or row["elapsed"] > seconds)

    with tempfile.TemporaryDirectory() as folder:
        trpo_kfac.train(config, {"env.id": env, "seed": seed}, folder, callbacks=[is_done], progress=False)
    return result


def run_sac(package: str, env: str, seed: int, seconds: float) -> Result:
    def run(seconds: float, learner_threads: int, random_steps: int) -> Result:
        peer = {"venv": ".venv-sb3", "package": package, "algorithm": "SAC"}
        envs = {"env": env, "envs": ENVS, "pool": env_options(env), "threads": usable_cores(), "normalize": False}
        goal = {"seed": seed, "target": TARGETS[env], "episodes": EPISODES, "seconds": seconds}
        arguments = {"learning_starts": random_steps, "gradient_steps": ENVS}
        return run_peer(peer, **envs, **goal, learner_threads=learner_threads, arguments=arguments)

    threads = 1 if package == "sbx" else max({1, usable_cores()}, key=lambda count: run(2, count, 0)["rate"])
    return run(seconds, threads, 10_000)


def race(env: str, seed: int, names: List[str], patience: Optional[float]) -> Dict[str, Result]:
    print(f"{env} to a return of {TARGETS[env]:,}, seed {seed}, on {usable_cores()} core(s)")
    results = {"KNAC": run_ours(KNAC, env, seed, float("inf"))}
    show("KNAC", results["KNAC"], TARGETS[env])
    for name in names:
        seconds = (patience or PATIENCE[name]) * results["KNAC"]["seconds"]
        results[name] = (
            run_ours(OURS[name], env, seed, seconds) if name in OURS else run_sac(PEERS[name], env, seed, seconds)
        )
        show(name, results[name], TARGETS[env])
    return results


def save(races: Dict[str, Dict[str, Result]], folder: Path) -> None:
    figure = Figure(figsize=(4.5 * len(races), 3.2), constrained_layout=True)
    with (folder / "race.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["task", "runner", "seconds", "timesteps", "return_mean"])
        for (env, results), axes in zip(races.items(), figure.subplots(1, len(races), squeeze=False)[0]):
            for name, result in results.items():
                curve = result["curve"][::-1][:: len(result["curve"]) // 40 + 1][::-1]
                table.writerows([env, name, f"{seconds:.1f}", steps, f"{score:.0f}"] for seconds, steps, score in curve)
                axes.plot([row[0] / 60 for row in curve], [row[2] for row in curve], label=name)
            axes.axhline(TARGETS[env], color="grey", linestyle=":")
            axes.set(title=env, xlabel=f"Minutes on {usable_cores()} cores", ylabel="Return, last 16 training episodes")
            axes.legend(frameon=False)
    figure.savefig(folder / "race.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--tasks", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    parser.add_argument("--runners", nargs="*", choices=list(PATIENCE), default=list(PATIENCE), help="besides KNAC")
    parser.add_argument("--target", type=float, help="in place of each task's own")
    parser.add_argument("--patience", type=float, help="the others are stopped after this many times KNAC's time")
    parser.add_argument("--out", type=Path, help="a new folder, for race.csv and race.png")
    arguments = parser.parse_args()
    if arguments.out and arguments.out.exists():
        parser.error(f"{arguments.out} exists. Name a new folder.")
    TARGETS.update({} if arguments.target is None else dict.fromkeys(TARGETS, arguments.target))
    races = {env: race(env, arguments.seed, arguments.runners, arguments.patience) for env in arguments.tasks}
    if arguments.out:
        arguments.out.mkdir(parents=True)
        save(races, arguments.out)


if __name__ == "__main__":
    main()
