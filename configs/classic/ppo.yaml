# The MuJoCo PPO of Schulman et al. 2017, as in openai/baselines (ppo1). docs/algorithms/ppo.md has what differs.
version: 5
algo: ppo
env:
  num_envs: 1
rollout:
  steps: 2048  # the defaults then make 10 epochs of minibatches of 64, with a clip of 0.2 and Adam at 3e-4
  bootstrap_time_limits: false
inputs:
  clip: 5
rewards:
  scale: none
exploration:
  adaptive: false
policy:
  hidden: [64, 64]
  log_std: 0
  rescale_actions: false
  bound_penalty: 0
  weight_decay: 0
critic:
  hidden: [64, 64]
  activation: tanh
  weight_decay: 0
  learning_rate: 3e-4
  minibatches: 32
  ema_decay: 0
ppo:
  max_gradient_norm: null
