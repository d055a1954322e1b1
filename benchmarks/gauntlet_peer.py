"""SB3's PPO with its defaults on tasks of the gauntlet, scored as ours are. Run it with .venv-sb3/bin/python."""

import argparse
import time
from pathlib import Path
from typing import Any, Dict

import gymnasium
import torch
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

SUITE = yaml.safe_load((Path(__file__).parents[1] / "trpo_kfac/experiments/suites/gauntlet.yaml").read_bytes())
SUCCESSORS = {"LunarLander-v2": "LunarLander-v3", "LunarLanderContinuous-v2": "LunarLanderContinuous-v3"}


def row(task: str, entry: Dict[str, Any], seed: int) -> str:
    settings = dict(word.split("=") for word in [*SUITE["settings"], *entry["settings"]])
    env_id = task if task in gymnasium.registry else entry.get("newer_id") or SUCCESSORS[task]
    start = time.monotonic()
    model = PPO("MlpPolicy", env_id, seed=seed).learn(int(float(settings["steps"])))
    seconds = time.monotonic() - start
    score, _ = evaluate_policy(model, make_vec_env(env_id, 20, seed + 1000), int(settings["eval.episodes"]))
    return f"{env_id},sb3-ppo,{seed},{model.num_timesteps},{seconds:.0f},{score:.6g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(SUITE["tasks"]))
    parser.add_argument("--seed", type=int, default=10)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # the same results, sooner
    print("task,method,seed,timesteps,elapsed,eval_return_mean")
    for task in arguments.tasks:
        print(row(task, SUITE["tasks"][task], arguments.seed), flush=True)


if __name__ == "__main__":
    main()
