# ACKTR on Atari. Steps are actions: four frames each.
version: 5
algo: acktr
steps: 2_000_000
env:
  id: Pong-v5
