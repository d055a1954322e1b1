# ACKTR on 200 easy procgen levels, evaluated on levels that it has not seen. docs/algorithms/images.md has the reasons.
version: 4
algo: acktr
gamma: 0.99
env:
  id: procgen-starpilot-v0
  kwargs: {distribution_mode: easy, start_level: 0, num_levels: 200}
rollout:
  steps: 128
policy:
  torso: pooled
  hidden: [128]
kfac:
  damping_form: relative
  damping: 0.5
  update_every: 6
  invert_every: 2
acktr:
  minibatches: 8
  kl_target: 0.005
checkpoint:
  every: 25
eval:
  every: 125
  episodes: 100
  sample_actions: true
  env_kwargs: {start_level: 200, num_levels: 100_000}
