"""SB3's PPO with the Nature network on a task of our suites from pixels. It prints its curve as CSV.

The settings are the published ones of each family. `make peers` installs it.
On one core, an Atari run takes more than an hour and a half.
"""

import argparse
import subprocess
from typing import Any, Dict

from peers import peer_command

from trpo_kfac.config.load import load_config
from trpo_kfac.envs.factory import kind_of
from trpo_kfac.envs.games.arguments import in_envpools_terms
from trpo_kfac.system.cores import usable_cores

SB3 = {"venv": ".venv-sb3", "package": "stable_baselines3", "algorithm": "PPO"}
ORDERS: Dict[Any, Dict[str, Any]] = {
    "atari": {  # DLR-RM/rl-baselines3-zoo
        "envs": 8,
        "normalize": False,
        "falling": ["learning_rate", "clip_range"],
        "arguments": {
            "n_steps": 128,
            "n_epochs": 4,
            "batch_size": 256,
            "learning_rate": 2.5e-4,
            "clip_range": 0.1,
            "ent_coef": 0.01,
        },
    },
    "procgen": {  # openai/train-procgen
        "envs": 64,
        "arguments": {
            "n_steps": 256,
            "n_epochs": 3,
            "batch_size": 2048,
            "learning_rate": 5e-4,
            "gamma": 0.999,
            "ent_coef": 0.01,
        },
    },
    None: {  # none are published for the camera, so these are Atari's, with no entropy bonus, and our gamma and noise
        "envs": 8,
        "falling": ["learning_rate"],
        "arguments": {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "learning_rate": 2.5e-4},
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="ours, such as procgen/acktr. It gives the env, the steps and the seed.")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    arguments = parser.parse_args()
    config = load_config(arguments.config, ["seed=10", *arguments.overrides])
    kind, env = kind_of(config.env), in_envpools_terms(config.env)
    order = {**ORDERS[kind], **({"pool": env.kwargs} if kind else {"camera": vars(env.image)})}
    if not kind:
        order["arguments"].update(gamma=config.gamma, policy_kwargs={"log_std_init": config.policy.log_std})
    task = {"env": env.id, "seed": config.seed, "steps": config.steps, "target": float("inf"), "seconds": float("inf")}
    command = peer_command(SB3, **order, **task, policy="CnnPolicy", threads=usable_cores(), curve=True)
    print("timesteps,elapsed,return_mean", flush=True)
    raise SystemExit(subprocess.run(command).returncode)


if __name__ == "__main__":
    main()
