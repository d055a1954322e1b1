# PPO on a MuJoCo task, from states.
version: 4
algo: ppo
exploration:  # as in mujoco/acktr
  adaptive: false
  longest_horizon: 1000
  until: 0.25
