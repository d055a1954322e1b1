# A2C on a MuJoCo task, from states.
version: 5
algo: a2c
a2c:
  learning_rate: 1e-3
