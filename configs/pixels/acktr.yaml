# ACKTR on a MuJoCo task from two stacked 42 x 42 colour frames.
version: 5
algo: acktr
env:
  id: InvertedPendulum-v4
  pixels: true
