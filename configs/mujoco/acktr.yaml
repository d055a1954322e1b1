# ACKTR on a MuJoCo task, from states.
version: 5
algo: acktr
