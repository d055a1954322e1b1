version: 3
algo: ppo
algo_kwargs: {}
steps: 64
seed: 0
gamma: 0.99
gae_lambda: 0.95
threads: 1
init_from: null
init_parts: all
time_limit_minutes: null
python_path: []
env:
  id: tests.toy_envs:Target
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
  image:
    layout: auto
    guess: careful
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
  warmup_steps: 32
  update_every_step: false
  previous_observation: false
  previous_action: false
  stack: 1
rewards:
  scale: return
  clip: null
  update_every_step: false
exploration:
  novelty: 0.04
  longest_horizon: null
  entropy: 0.0
  until: 0.5
policy:
  torso: mlp
  torso_kwargs: {}
  hidden:
  - 8
  filters: []
  memory: none
  memory_size: 64
  activation: tanh
  init: columns
  output_init: null
  init_scale: 1.0
  output_scale: 0.01
  weight_decay: 1.0e-05
  conv_weight_decay: null
  log_std: -0.5
  rescale_actions: true
  entropy_bonus: 0.0
  bound_penalty: 0.0
  row_kl_ratio: 30.0
  kl_samples: null
critic:
  torso: mlp
  torso_kwargs: {}
  hidden:
  - 8
  filters: []
  memory: none
  memory_size: 64
  activation: elu
  init: columns
  output_init: null
  init_scale: 1.0
  output_scale: 1.0
  weight_decay: 1.0e-05
  conv_weight_decay: null
  shared: false
  loss_weight: 1.0
  action_features: false
  step_feature: 0.0
  constant_feature: false
  optimizer: adam
  learning_rate: 0.001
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
  damping: 0.03
  damping_form: factored
  debias: true
  targets: sampled
  quick_log_std: false
  decay: 0.7
  samples: 1024
  update_every: 1
  invert_every: 1
  patches: 4096
  patch_damping: 0.01
  calibrate: true
ppo:
  optimizer: adam
  learning_rate: 0.0003
  schedule: linear
  momentum: 0.9
  max_gradient_norm: 0.5
  clip: 0.2
  epochs: 2
  minibatches: 2
eval:
  every: 0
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
  every: 50
  keep: 1
limits:
  batch_gb: 4.0
  network_gb: 2.0
  replay_gb: 4.0
