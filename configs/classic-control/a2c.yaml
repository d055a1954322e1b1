# A2C on CartPole, Pendulum, Acrobot and their like.
version: 5
algo: a2c
steps: 200_000
env:
  id: CartPole-v1
