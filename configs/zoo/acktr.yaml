# ACKTR with the networks and normalisers of the agent zoo, so that `export --format zoo` can express the result.
version: 5
algo: acktr
env:
  id: Ant-v4
inputs:
  clip: 5
  min_std: 0.1
policy:
  hidden: [64, 64]
  rescale_actions: false
critic:
  hidden: [64, 64]
  activation: tanh
