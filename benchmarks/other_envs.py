"""Scores with nothing set on games, a team task and a task with goals. It prints a CSV row for each run.

Usage: python benchmarks/other_envs.py [TASK ...] [--seeds N ...] [--steps N]
`spread-sb3` is stable-baselines3's PPO with SuperSuit, and needs `make peers`. Every run has one core.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import trpo_kfac

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples/envs"
SELF_PLAY = {"selfplay.enabled": True}
TASKS = {  # the settings, and the episodes of the final evaluation
    "tic-tac-toe": ({"env.id": f"{EXAMPLES}/board_games.py:tic_tac_toe", **SELF_PLAY, "steps": 200_000}, 2000),
    "connect-four": ({"env.id": f"{EXAMPLES}/board_games.py:connect_four", **SELF_PLAY, "steps": 500_000}, 1000),
    "bit-flipping": ({"env.id": f"{EXAMPLES}/bit_flipping.py:BitFlipping", "algo": "knac", "steps": 150_000}, 1000),
    "spread": ({"env.id": "mpe2.simple_spread_v4:parallel_env", "steps": 250_000}, 900),
    "spread-sb3": ({"steps": 600_000}, 900),
}
COLUMNS = ["task", "seed", "timesteps", "cpu_seconds", "episodes", "return_mean", "wins", "draws", "losses", "success"]


def ours(settings, episodes):
    """The clock runs from the end of the first iteration, so it leaves out the start-up."""
    clock = []
    with tempfile.TemporaryDirectory() as folder:
        callbacks = [lambda _: clock.append(time.process_time())]
        run = trpo_kfac.train(
            {**settings, "threads": 1, "eval.final": False}, out=folder, callbacks=callbacks, progress=False
        )
        has_goals = "bit_flipping" in settings["env.id"]
        result = trpo_kfac.evaluate(run, episodes, overrides={"env.info_keys": ["is_success"] * has_goals})
    seconds = (clock[-1] - clock[0]) * len(clock) / (len(clock) - 1)
    return {**result, "cpu_seconds": seconds, "success": result["info"].get("is_success", "")}


def peer(settings, episodes):
    words = [ROOT / ".venv-sb3/bin/python", ROOT / "benchmarks/peer_side/spread_peer.py"]
    words += [settings["steps"], settings["seed"], episodes]
    return json.loads(subprocess.check_output(list(map(str, words))).splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[20, 21, 22])
    parser.add_argument("--steps", type=lambda text: int(float(text)))
    arguments = parser.parse_args()
    print(*COLUMNS, sep=",")
    for task in arguments.tasks:
        settings, episodes = TASKS[task]
        for seed in arguments.seeds:
            own = {**settings, "seed": seed, "steps": arguments.steps or settings["steps"]}
            row = {**(peer if task == "spread-sb3" else ours)(own, episodes), "task": task, "seed": seed}
            cells = (row.get(name, "") for name in COLUMNS)
            print(*(round(cell, 3) if isinstance(cell, float) else cell for cell in cells), sep=",", flush=True)


if __name__ == "__main__":
    main()
