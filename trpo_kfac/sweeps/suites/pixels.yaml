seeds: 3
score: training
configs: [pixels/acktr]
settings: []
tasks:
  InvertedPendulum-v4:
    settings: [steps=4e5]
    speed: {acktr: 650}
  Reacher-v4:
    speed: {acktr: 480}
  HalfCheetah-v4:
    speed: {acktr: 420}
published: []  # we know of no absolute score for these tasks from pixels
