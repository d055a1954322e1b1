"""SB3's PPO on simple_spread, with 8 games by SuperSuit, a rate of 1e-3 and minibatches of 256.

Usage: spread_peer.py STEPS SEED EPISODES. It prints JSON. Steps and episodes are one agent's, as ours are.
"""

import json
import sys
import time

import numpy as np
import supersuit
import torch
from mpe2 import simple_spread_v4
from stable_baselines3 import PPO
from stable_baselines3.common.utils import set_random_seed

steps, seed, episodes = map(int, sys.argv[1:])
torch.set_num_threads(1)
set_random_seed(seed)  # SuperSuit's env has no `seed`, so PPO can't be given one
envs = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
envs = supersuit.concat_vec_envs_v1(envs, 8, num_cpus=1, base_class="stable_baselines3")
envs.venv.reset(seed=seed)
model = PPO("MlpPolicy", envs, learning_rate=1e-3, batch_size=256, device="cpu")
began = time.process_time()
model.learn(steps)
seconds = time.process_time() - began

env, returns = simple_spread_v4.parallel_env(), []
while len(returns) < episodes:
    observations, _ = env.reset(seed=1000 * seed + len(returns))
    totals = dict.fromkeys(env.agents, 0.0)
    while env.agents:
        actions, _ = model.predict(np.array([observations[agent] for agent in env.agents]), deterministic=True)
        observations, rewards, *_ = env.step(dict(zip(env.agents, actions)))
        totals = {agent: total + rewards[agent] for agent, total in totals.items()}
    returns += totals.values()
result = {"timesteps": model.num_timesteps, "cpu_seconds": seconds, "episodes": len(returns)}
print(json.dumps({**result, "return_mean": float(np.mean(returns))}))
