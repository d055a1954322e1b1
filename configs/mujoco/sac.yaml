# SAC on a MuJoCo task, from states. For the same time, more updates from smaller batches learn faster than the defaults.
version: 3
algo: sac
steps: 1_000_000
gamma: 0.995  # at 0.99, Hopper runs too fast and falls
env:
  id: HalfCheetah-v4
sac:
  batch_size: 128
  updates_per_step: 0.1875
  return_steps: 1  # longer sums slow Ant down
  target_entropy: -0.3  # at -1, one round of updates moves Ant's policy by a KL of 5 to 25
