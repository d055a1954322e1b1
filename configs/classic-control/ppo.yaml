# PPO on CartPole, Pendulum, Acrobot and their like.
version: 5
algo: ppo
steps: 200_000
env:
  id: CartPole-v1
ppo:  # a quarter of the usual number of steps does as well on these tasks
  minibatches: 8
  learning_rate: 1e-3
critic:
  minibatches: 4
  learning_rate: 3e-3
