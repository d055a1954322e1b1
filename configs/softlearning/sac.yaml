# The defaults of softlearning, the code of Haarnoja et al. 2018: one update for each step, and nothing normalised.
version: 5
algo: sac
env: {num_envs: 1}
rollout: {steps: 20}  # and then 20 updates
checkpoint: {every: 1000}
inputs: {normalize: false}
rewards: {scale: none}
policy: {hidden: [256, 256], init: uniform, output_scale: 1, log_std: 0}
critic: {hidden: [256, 256], init: uniform, output_scale: 1, learning_rate: 3e-4}
replay: {size: 1e6}
sac:
  updates_per_step: 1
  batch_size: 256
  actor_every: 1
  random_steps: 10000
  return_steps: 1
  tau: 0.005
  learning_rate: 3e-4
  schedule: constant
  temperature: 1
  temperature_rate: 3e-4
