# Textbook TRPO at the batch of 25,000 steps that Wu et al. 2017 gave it. The other values are ours, and untuned.
version: 5
algo: trpo
env:
  id: Reacher-v4
  num_envs: 25
rollout:
  steps: 1000
exploration:
  adaptive: false
policy:
  hidden: [64, 64]
  bound_penalty: 0
  log_std: 0
critic:
  hidden: [64, 64]
  optimizer: adam
  epochs: 5
  minibatches: 100
  ema_decay: 0
trpo:
  preconditioner: none
  kl_target: 0.01
  kl_schedule: constant
  damping: 0.1
  log_std_step: 1
checkpoint:
  every: 5
