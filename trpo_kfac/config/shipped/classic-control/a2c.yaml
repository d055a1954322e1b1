# A2C on CartPole, Pendulum, Acrobot and their like.
version: 1
algo: a2c
steps: 200_000
env:
  id: CartPole-v1
  action_mask: auto
