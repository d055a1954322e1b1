# The first-order baseline in the code of Wu et al. 2017: classic/acktr with Adam for both networks.
version: 5
algo: a2c
gae_lambda: 1.0
env:
  id: Reacher-v4
  num_envs: 1
rollout:
  steps: 2500
  whole_episodes: true
  bootstrap_time_limits: false
inputs:
  clip: 5
  warmup_steps: 2500
  update_every_step: true
  previous_observation: true
  previous_action: true
rewards:
  scale: reward
  clip: 10
  update_every_step: true
exploration:
  adaptive: false
policy:
  hidden: [64, 64]
  bound_penalty: 0
  output_scale: 0.1
  log_std: 0
  weight_decay: 3e-4
critic:
  hidden: [64, 64]
  shared: false
  action_features: true
  step_feature: 0.1
  constant_feature: true
  output_init: uniform
  weight_decay: 1.5e-4  # their 3e-4, beside half of their loss
  learning_rate: 1e-3
  epochs: 50
  ema_decay: 0
a2c:
  learning_rate: 1e-4
  schedule: adaptive
  max_gradient_norm: null
checkpoint:
  every: 50
