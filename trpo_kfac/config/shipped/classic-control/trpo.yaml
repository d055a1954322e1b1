# TRPO on CartPole, Pendulum, Acrobot and their like.
version: 1
algo: trpo
steps: 200_000
env:
  id: CartPole-v1
  action_mask: auto
