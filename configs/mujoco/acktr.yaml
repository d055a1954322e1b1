# ACKTR on a MuJoCo task, from states.
# These rewards are dense, so of the rules that adapt only the growing horizon stays on. Swimmer needs it, and plateaus
# early. HalfCheetah may plateau later, and a longer horizon then slows it down.
version: 4
algo: acktr
exploration:
  novelty: 0
  until: 0.25
rollout:
  advantage_floor: 0
policy:
  row_kl_ratio: null
