# PPO on a MuJoCo task, from states.
version: 5
algo: ppo
