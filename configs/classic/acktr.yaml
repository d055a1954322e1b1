# The continuous-control ACKTR of Wu et al. 2017, as its authors ran it. docs/algorithms/acktr.md has what differs.
# The source is emansim/acktr before its commit 97af0cb, and not the later port in openai/baselines.
version: 5
algo: acktr
gae_lambda: 1.0  # Monte Carlo returns minus the baseline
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
  output_scale: 0.1
  log_std: 0
  bound_penalty: 0
  weight_decay: 3e-4
kfac:
  damping: 0.0103  # their 0.01, plus the weight decay
  damping_form: exact
  debias: false
  targets: played
  quick_log_std: true
  decay: 0.99
  samples: null
  invert_every: 2
acktr:
  kl_target: 0.001  # a squared Fisher norm of 0.002
  kl_schedule: constant
  scale_up: true
  step_size: 0.03
  step_size_schedule: adaptive
  momentum: 0.9
  adapt_momentum: true
  warmup_steps: 2
  warmup_share: 0.333
  kl_limit_ratio: null
critic:  # for the authors' other fits: critic.optimizer=adam (or momentum) critic.epochs=50
  shared: false
  hidden: [64, 64]
  action_features: true
  step_feature: 0.1
  constant_feature: true
  output_init: uniform
  # Their loss is the whole squared error and ours is half of it, so their gradient is twice ours and their
  # Fisher matrix four times ours. The numbers below are theirs in our units.
  weight_decay: 1.5e-4
  learning_rate: 0.002
  momentum: 0.9
  epochs: 25
  minibatches: 1
  ema_decay: 0
  kfac:
    damping: 0.025
    damping_form: exact
    debias: false
    decay: 0.95
    samples: 500  # they use the whole batch, but the 25 steps on it draw five times its rows between them
    update_every: 1
    kl_target: 0.0375
    # Steps stay long even when the error is small, and momentum carries on after the loss jumps.
    # So this critic blows up now and then. critic.kfac.restart_ratio drops the momentum at such a jump.
    scale_up: true
    warmup_steps: 51
    warmup_share: 0.333
