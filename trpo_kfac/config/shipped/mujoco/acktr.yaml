# ACKTR on a MuJoCo task, from states.
version: 4
algo: acktr
exploration:
  # These rewards are dense, so only Swimmer needs a rule that adapts: the longer horizon. Its return plateaus early.
  # HalfCheetah's may plateau later, and a longer horizon then slows it down.
  adaptive: false
  longest_horizon: 1000
  until: 0.25
