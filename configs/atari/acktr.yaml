# ACKTR on Atari. Steps are actions: four frames each.
version: 4
algo: acktr
steps: 2_000_000
env:
  id: Pong-v5
