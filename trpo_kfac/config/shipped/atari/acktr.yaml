# ACKTR on Atari, sized for a CPU. Steps are actions: four frames each. docs/algorithms/images.md has the reasons.
version: 4
algo: acktr
steps: 2_000_000
gae_lambda: 0.9
env:
  id: Pong-v5
  num_envs: 16
rollout:
  steps: 32
inputs:
  subtract_background: true
policy:
  torso: nature
  filters: [16, 32, 16]
  hidden: [256]
  entropy_bonus: 0.015
  kl_samples: 64
kfac:
  damping_form: relative
  damping: 1
  patch_damping: 0.1
  update_every: 6
  invert_every: 4
acktr:
  kl_target: 0.003
