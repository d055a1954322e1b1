# ACKTR on 200 easy procgen levels, evaluated on levels that it has not seen.
version: 5
algo: acktr
env:
  id: procgen-starpilot-v0
  kwargs: {distribution_mode: easy, start_level: 0, num_levels: 200}
eval:
  every: 125
  episodes: 100
  sample_actions: true
  env_kwargs: {start_level: 200, num_levels: 100_000}
