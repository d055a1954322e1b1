# TRPO on a MuJoCo task, from states. `trpo.preconditioner=none` gives the textbook conjugate gradient.
version: 1
algo: trpo
steps: 1_000_000
env:
  id: HalfCheetah-v4
  num_envs: 16
policy:
  log_std: -0.8
  bound_penalty: 0.1
rollout:
  steps: 128
trpo:
  kl_target: 0.04
  damping: 0.2
  log_std_step: 0.5
