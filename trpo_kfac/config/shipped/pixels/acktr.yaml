# ACKTR on a MuJoCo task from two stacked 42 x 42 colour frames. docs/algorithms/images.md has the reasons.
version: 4
algo: acktr
gamma: 0.96
gae_lambda: 0.9
env:
  id: InvertedPendulum-v4
  pixels: true
inputs:
  subtract_background: true
policy:
  filters: [16, 32, 32]
  hidden: [128]
  log_std: -1
  bound_penalty: 0.3
  kl_samples: 64
critic:
  loss_weight: 3
kfac:
  damping_form: relative
  damping: 1
  patch_damping: 0.03
  update_every: 6
  invert_every: 4
acktr:
  kl_target: 0.03
  log_std_step: 2
