# PPO on a MuJoCo task, from states, with the batch, epochs and minibatches of Schulman et al. 2017.
version: 1
algo: ppo
steps: 1_000_000
env:
  id: HalfCheetah-v4
  num_envs: 16
policy:
  log_std: -0.8
  bound_penalty: 0.1
rollout:
  steps: 128
ppo:
  epochs: 10
  minibatches: 32
  clip: 0.2
