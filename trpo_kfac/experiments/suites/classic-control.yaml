# In every suite, `speed` is env steps a second on one core of the machine in docs/results.md.
seeds: 5
score: evaluation
configs: [classic-control/acktr, classic-control/trpo, classic-control/ppo, classic-control/a2c]
settings: [eval.every=1e9]  # only after the last iteration
tasks:
  Acrobot-v1:
    random: -500
    settings: [steps=1e5]
    speed: {acktr: 26000, trpo: 19000, ppo: 12500, a2c: 26000}
  CartPole-v1:
    random: 22
    settings: [steps=1e5]
    speed: {acktr: 26000, trpo: 19000, ppo: 12500, a2c: 26000}
  Pendulum-v1:
    random: -1300
    settings: [steps=2e5]
    a2c: [steps=5e5]
    speed: {acktr: 26000, trpo: 19000, ppo: 12500, a2c: 26000}
published:
  - method: stable-baselines ACKTR
    source: araffin/rl-baselines-zoo, benchmark.md
    protocol: one run; 500k steps on Acrobot, 1M on CartPole, 2M on Pendulum-v0, the version before ours
    scores: {Acrobot-v1: "-91", CartPole-v1: "488", Pendulum-v1: "-214"}
  - method: sb3-contrib TRPO
    source: DLR-RM/rl-baselines3-zoo, benchmark.md
    protocol: one run of 100k steps
    scores: {Acrobot-v1: "-83", CartPole-v1: "500", Pendulum-v1: "-175"}
