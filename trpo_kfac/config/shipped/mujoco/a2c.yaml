# A2C on a MuJoCo task, from states.
version: 1
algo: a2c
steps: 1_000_000
env:
  id: HalfCheetah-v4
  num_envs: 16
rollout:
  steps: 32
a2c:
  learning_rate: 1e-3
