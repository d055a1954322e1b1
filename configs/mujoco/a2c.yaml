# A2C on a MuJoCo task, from states.
# The rules that adapt are set as in mujoco/acktr.
version: 4
algo: a2c
exploration:
  novelty: 0
  until: 0.25
rollout:
  advantage_floor: 0
a2c:
  learning_rate: 1e-3
