# The continuous-control ACKTR of Wu et al. 2017, as its authors ran it. docs/algorithms/acktr.md has what differs.
version: 1
algo: acktr
steps: 1_000_000
gamma: 0.99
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
  previous_observation: true
  previous_action: true
rewards:
  scale: reward
  clip: 10
policy:
  hidden: [64, 64]
  output_scale: 0.1
  log_std: 0
  bound_penalty: 0
  weight_decay: 3e-4
kfac:
  engine: package  # on TensorFlow 2, add kfac.engine=builtin
  damping: 0.01
  decay: 0.99
  samples: null
  invert_every: 2
acktr:
  kl_target: 0.001  # a squared Fisher norm of 0.002
  kl_schedule: constant
  step_size: 0.03
  step_size_schedule: adaptive
  adaptive_kl: 0.002
  momentum: 0.9
  log_std_step: 3  # their code under-estimates this curvature; 3 comes closest to their Reacher curve
  kl_limit_ratio: null
critic:  # for the authors' other fits: critic.optimizer=adam (or momentum) critic.epochs=50
  shared: false
  hidden: [64, 64]
  action_features: true
  step_feature: 0.1
  weight_decay: 3e-4
  learning_rate: 0.001
  momentum: 0.9
  max_gradient_norm: 100  # on long episodes the step feature is large, and the SGD warm-up would diverge
  epochs: 25
  minibatches: 1
  ema_decay: 0
  kfac:
    damping: 0.1
    decay: 0.95
    samples: null
    update_every: 1
    invert_every: 2
    kl_target: 0.15  # a squared Fisher norm of 0.3
    warmup_steps: 50
