# SAC on a MuJoCo task, from states. For the same time, more updates from smaller batches learn faster than the defaults.
version: 5
algo: sac
sac:
  batch_size: 128
  return_steps: 1
  updates_per_step: 0.1875
