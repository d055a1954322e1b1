# TRPO on a MuJoCo task, from states.
version: 4
algo: trpo
exploration:  # as in mujoco/acktr
  adaptive: false
  longest_horizon: 1000
  until: 0.25
