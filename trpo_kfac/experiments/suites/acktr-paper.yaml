seeds: 5
score: training
configs: [classic/acktr, classic/trpo, classic/a2c]
settings: []
# The recipe plays its episodes one after another. Here several envs play side by side, which takes about half the time.
# Where all episodes are of one length, that gives the same batch. Elsewhere, an episode may span two batches.
# The critic's value then joins them, so on Hopper, where the recipe's critic blows up for long, it gets a guard.
tasks:
  HalfCheetah-v4:
    random: -300
    acktr: &long_episodes [rollout.whole_episodes=false, env.num_envs=3, rollout.steps=1000]
    a2c: *long_episodes
    speed: {acktr: 3600, trpo: 9300, a2c: 3600}
  Hopper-v4:
    random: 18
    acktr: [rollout.whole_episodes=false, env.num_envs=5, rollout.steps=500, critic.kfac.restart_ratio=1.5]
    a2c: &any_episodes [rollout.whole_episodes=false, env.num_envs=5, rollout.steps=500]
    speed: {acktr: 3400, trpo: 5900, a2c: 3400}
  Walker2d-v4:
    random: 2
    acktr: *any_episodes
    a2c: *any_episodes
    speed: {acktr: 3400, trpo: 5000, a2c: 3400}
  Ant-v4:
    random: -80
    acktr: *any_episodes
    a2c: *any_episodes
    speed: {acktr: 1950, trpo: 3500, a2c: 1950}
  Swimmer-v4:
    random: 0
    acktr: *long_episodes
    a2c: *long_episodes
    speed: {acktr: 3600, trpo: 11000, a2c: 3600}
  Reacher-v4:
    random: -43
    acktr: &short_episodes [rollout.whole_episodes=false, env.num_envs=50, rollout.steps=50]
    a2c: *short_episodes
    speed: {acktr: 7000, trpo: 18000, a2c: 7000}
published:
  - method: ACKTR
    source: Wu et al. 2017, Figure 3, as kept in openai/baselines-results (acktr_results.ipynb)
    protocol: training return at 1M steps, 3 seeds, on the v1 tasks
    scores:
      HalfCheetah-v4: "~2,450"
      Hopper-v4: "~3,500"
      Walker2d-v4: "~600"
      Ant-v4: "~1,350"
      Swimmer-v4: "~41"
      Reacher-v4: "~-4"
  - method: A2C
    source: Wu et al. 2017, Figure 3, as kept in openai/baselines-results (acktr_results.ipynb)
    protocol: training return at 1M steps, 3 seeds, on the v1 tasks
    scores:
      HalfCheetah-v4: "~1,050"
      Hopper-v4: "~2,450"
      Walker2d-v4: "~750"
      Swimmer-v4: "~39"
      Reacher-v4: "~-9"
  - method: TRPO
    source: Wu et al. 2017, Figure 3, as kept in openai/baselines-results (acktr_results.ipynb)
    protocol: training return at 1M steps, 3 seeds, on the v1 tasks
    scores:
      HalfCheetah-v4: "~200"
      Hopper-v4: "~1,400"
      Walker2d-v4: "~550"
      Ant-v4: "~-800"
      Swimmer-v4: "~39"
      Reacher-v4: "~-8"
