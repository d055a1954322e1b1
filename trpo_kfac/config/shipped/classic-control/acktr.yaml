# ACKTR on CartPole, Pendulum, Acrobot and their like.
version: 1
algo: acktr
steps: 200_000
env:
  id: CartPole-v1
  action_mask: auto
policy:  # these tasks need no more than small networks
  hidden: [64, 64]
  log_std: -0.5
critic:
  hidden: [64, 64]
kfac:
  damping: 0.1
acktr:
  kl_target: 0.06
  kl_limit_ratio: 1
  momentum: 0.5
  log_std_step: 0.8
