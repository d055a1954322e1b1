# Nothing is set for the learner but the task, the algorithm, the steps and the seed. KNAC gets fewer steps on most.
# Speeds were measured for ACKTR on all tasks, and for the others on the first two.
# The thresholds are ours, near gym's where it has them. `random` is the mean score of uniformly random actions.
seeds: 5
score: evaluation
configs: [acktr, trpo, ppo, a2c, knac]
settings: [eval.every=1e9, eval.episodes=100]  # only after the last iteration
tasks:
  CartPole-v1:
    settings: [steps=1e5]
    solved: 475
    random: 22
    speed: &quick {acktr: 14000, trpo: 15000, ppo: 5500, a2c: 18000, knac: 4000}
  Acrobot-v1:
    settings: [steps=2e5]
    knac: [steps=4e4]
    solved: -100
    random: -500
    speed: *quick
  MountainCar-v0:
    settings: [steps=3e5]
    knac: [steps=1e5]
    solved: -130
    random: -200
    speed: *quick
  MountainCarContinuous-v0:
    settings: [steps=2e5]
    knac: [steps=6e4]
    solved: 90
    random: -33
    speed: *quick
  Pendulum-v1:
    settings: [steps=3e5]
    knac: [steps=6e4]
    solved: -200
    random: -1300
    speed: *quick
  LunarLander-v2:
    settings: [steps=5e5]
    knac: [steps=3e5]
    solved: 200
    random: -200
    speed: &lander {acktr: 1000, trpo: 1000, ppo: 950, a2c: 1000, knac: 850}  # ten times as fast on the current stack
  LunarLanderContinuous-v2:
    settings: [steps=5e5]
    knac: [steps=3e5]
    solved: 200
    random: -210
    speed: *lander
  BipedalWalker-v3:
    settings: [steps=1e6]
    knac: [steps=3e5]
    solved: 250
    random: -100
    speed: &slow {acktr: 6000, trpo: 6000, ppo: 3500, a2c: 6000, knac: 3000}
  FrozenLake-v1:
    settings: [steps=2e5, eval.episodes=1000]
    solved: 0.7
    random: 0.01
    speed: *slow
  Taxi-v3:
    newer_id: Taxi-v4
    settings: [steps=5e5]
    knac: [steps=1e5]
    solved: 7
    random: -770
    speed: *slow
  InvertedDoublePendulum-v4:
    settings: [steps=3e5]
    knac: [steps=1e5]
    solved: 9000
    random: 58
    speed: *slow
  Swimmer-v4:
    settings: [steps=1e6]
    knac: [steps=3e5]
    solved: 250
    random: -5
    speed: *slow
published: []
