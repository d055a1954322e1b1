# ACKTR on a MuJoCo task, from states.
version: 4
algo: acktr
