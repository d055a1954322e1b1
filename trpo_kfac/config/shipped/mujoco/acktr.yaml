# ACKTR on a MuJoCo task, from states. Keys left out keep their defaults (docs/config-keys.md).
version: 1
algo: acktr
steps: 1_000_000
gamma: 0.99
gae_lambda: 0.95
env:
  id: HalfCheetah-v4
  num_envs: 16
acktr:
  kl_target: 0.04
  kl_schedule: linear
