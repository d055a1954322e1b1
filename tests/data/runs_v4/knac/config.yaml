version: 4
origin: 9de93c6f845f8d49786506a2
algo: knac
algo_kwargs: {}
steps: 64
seed: 0
gamma: 0.99
gae_lambda: 0.95
threads: 1
init_from: null
init_parts: all
time_limit_minutes: null
device: cpu
callbacks: []
tracker: none
python_path:
- ../..
env:
  id: tests.support.toy_envs:Target
  kwargs: {}
  num_envs: 4
  backend: auto
  workers: 0
  ray_address: null
  wrappers: []
  max_episode_steps: null
  timeout_seconds: 600.0
  action_mask: auto
  info_keys: []
  end_on_life_loss: false
  action_repeat: 1
  pixels: false
  corruption: none
  severity: 1.0
  agent_index: false
  image:
    layout: auto
    size: 42
    grey: false
    smooth: false
    stack: 2
    camera: null
rollout:
  steps: 8
  whole_episodes: false
  sequence_steps: 32
  bootstrap_time_limits: true
  standardize_advantages: true
  advantage_floor: 0.1
  advantage_decay: 0.0
inputs:
  normalize: true
  scale_categories: true
  clip: 10.0
  min_std: 0.0
  subtract_background: false
  frame_differences: false
  warmup_steps: 0
  update_every_step: false
  previous_observation: false
  previous_action: false
  stack: 1
rewards:
  scale: largest
  clip: null
  update_every_step: false
exploration:
  adaptive: true
  novelty: 0.02
  longest_horizon: 250
  entropy: 0.0
  until: 0.5
policy:
  torso: mlp
  keys: []
  torso_kwargs: {}
  hidden:
  - 8
  filters: []
  memory: none
  memory_size: 64
  activation: rms_relu
  init: columns
  output_init: null
  init_scale: 1.0
  output_scale: 0.01
  weight_decay: 0.0
  conv_weight_decay: null
  log_std: -0.5
  rescale_actions: true
  entropy_bonus: 0.0
  bound_penalty: 0.0
  losses: []
  row_kl_ratio: 30.0
  kl_samples: null
critic:
  torso: mlp
  keys: []
  torso_kwargs: {}
  hidden:
  - 8
  filters: []
  memory: none
  memory_size: 64
  activation: rms_relu
  init: columns
  output_init: null
  init_scale: 1.0
  output_scale: 0.01
  weight_decay: 0.05
  conv_weight_decay: null
  shared: false
  loss_weight: 1.0
  action_features: false
  step_feature: 0.0
  constant_feature: false
  optimizer: eigen_adam
  learning_rate: 0.006
  schedule: constant
  momentum: 0.0
  max_gradient_norm: null
  epochs: 2
  minibatches: 2
  ema_decay: 0.5
  kfac:
    damping: 0.01
    damping_form: factored
    debias: true
    decay: 0.8
    samples: 256
    update_every: 2
    invert_every: 2
    kl_target: 0.3
    scale_up: false
    restart_ratio: null
    warmup_steps: 0
    warmup_share: 1.0
kfac:
  engine: builtin
  damping: 0.01
  damping_form: factored
  debias: true
  targets: sampled
  quick_log_std: false
  decay: 0.9
  samples: 1024
  update_every: 4
  invert_every: 4
  patches: 4096
  patch_damping: 0.01
  calibrate: true
constraint:
  limit: null
  cost: cost
imitation:
  dataset: null
selfplay:
  enabled: false
  pool_size: 20
eval:
  every: 0
  final: false
  episodes: 10
  max_steps: 10000
  sample_actions: false
  target_return: null
  env_id: null
  env_kwargs: {}
record:
  every: 0
  episodes: 1
  max_steps: 10000
  frames: true
  video: false
  view: full
  video_format: mp4
  format: png
  size: 480
checkpoint:
  every: 200
  keep: 1
limits:
  batch_gb: 4.0
  network_gb: 2.0
  replay_gb: 4.0
  dataset_gb: 4.0
knac:
  replay_ratio: 4.0
  batch_size: 32
  optimizer: kfac
  kl_target: 0.015
  learning_rate: 0.003
replay:
  size: 1000000
  save: true
  hindsight: true
  refill: 50000
