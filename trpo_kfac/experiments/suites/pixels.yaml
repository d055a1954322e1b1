seeds: 2
score: training
configs: [pixels/acktr]
settings: []
tasks:
  InvertedPendulum-v4:
    settings: [steps=4e5]
    speed: {acktr: 1800}
  Reacher-v4:
    speed: {acktr: 1400}
  HalfCheetah-v4:
    speed: {acktr: 1200}
published: []  # we know of no absolute score for these tasks from pixels
