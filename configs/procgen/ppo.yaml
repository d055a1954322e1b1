# PPO on 200 easy procgen levels, with the batch of procgen/acktr.
version: 5
algo: ppo
env:
  id: procgen-starpilot-v0
  kwargs: {distribution_mode: easy, start_level: 0, num_levels: 200}
rollout:
  steps: 128
ppo:
  epochs: 1
  minibatches: 16
  learning_rate: 1e-3
checkpoint:
  every: 25
eval:
  every: 125
  episodes: 100
  sample_actions: true
  env_kwargs: {start_level: 200, num_levels: 100_000}
