# ACKTR on CartPole, Pendulum, Acrobot and their like.
version: 5
algo: acktr
steps: 200_000
env:
  id: CartPole-v1
