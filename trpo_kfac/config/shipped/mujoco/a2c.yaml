# A2C on a MuJoCo task, from states.
version: 4
algo: a2c
exploration:  # as in mujoco/acktr
  adaptive: false
  longest_horizon: 1000
  until: 0.25
a2c:
  learning_rate: 1e-3
