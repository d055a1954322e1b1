seeds: 3
score: training
configs: [procgen/acktr, procgen/ppo]
settings: []
tasks:
  procgen-starpilot-v0:
    speed: {acktr: 1200, ppo: 580}
  procgen-bigfish-v0:
    speed: {acktr: 1200, ppo: 580}
published:
  - method: CleanRL PPO
    source: vwxyzjn/cleanrl, procgen benchmark
    protocol: easy, all levels, 25M steps, 3 seeds
    scores: {procgen-starpilot-v0: "31.0", procgen-bigfish-v0: "16.5"}
