seeds: 5
score: evaluation
configs: [mujoco/acktr, mujoco/trpo, mujoco/ppo]
settings: [eval.every=1e9]  # only after the last iteration
tasks:
  HalfCheetah-v4:
    random: -300
    speed: {acktr: 12000, trpo: 11000, ppo: 6000}
  Hopper-v4:
    random: 18
    speed: {acktr: 9000, trpo: 8600, ppo: 5100}
  Walker2d-v4:
    random: 2
    speed: {acktr: 5000, trpo: 4800, ppo: 3500}
  Ant-v4:
    random: -80
    speed: {acktr: 3500, trpo: 3300, ppo: 2700}
  Humanoid-v4:
    random: 110
    speed: {acktr: 1800, trpo: 1700, ppo: 1600}
  Swimmer-v4:
    random: 0
    speed: {acktr: 13000, trpo: 8800, ppo: 5800}
  Reacher-v4:
    random: -43
    speed: {acktr: 18000, trpo: 17000, ppo: 7200}
published:
  - method: ACKTR
    source: Wu et al. 2017, Figure 3, as kept in openai/baselines-results (acktr_results.ipynb)
    protocol: v1 tasks, training return at 1M steps, 3 seeds
    scores:
      HalfCheetah-v4: "~2,450"
      Hopper-v4: "~3,500"
      Walker2d-v4: "~600"
      Ant-v4: "~1,350"
      Swimmer-v4: "~41"
      Reacher-v4: "~-4"
  - method: baselines TRPO
    source: openai/baselines, benchmarks_mujoco1M.htm
    protocol: v2 tasks, 1M steps, 6 seeds
    scores:
      HalfCheetah-v4: "1,290"
      Hopper-v4: "1,913"
      Walker2d-v4: "2,343"
      Swimmer-v4: "95"
      Reacher-v4: "-4.8"
  - method: baselines PPO
    source: openai/baselines, benchmarks_mujoco1M.htm
    protocol: v2 tasks, 1M steps, 6 seeds
    scores:
      HalfCheetah-v4: "1,669"
      Hopper-v4: "2,316"
      Walker2d-v4: "3,425"
      Swimmer-v4: "111"
      Reacher-v4: "-6.7"
  - method: Tianshou NPG
    source: thu-ml/tianshou, examples/mujoco/README.md
    protocol: v3 tasks, the peak test return within 1M steps, 10 seeds
    scores:
      HalfCheetah-v4: "3,485"
      Hopper-v4: "1,915"
      Walker2d-v4: "2,503"
      Ant-v4: "2,358"
      Humanoid-v4: "765"
      Swimmer-v4: "32"
      Reacher-v4: "-4.5"
  - method: Tianshou TRPO
    source: thu-ml/tianshou, examples/mujoco/README.md
    protocol: v3 tasks, the peak test return within 1M steps, 10 seeds
    scores:
      HalfCheetah-v4: "4,471"
      Hopper-v4: "2,046"
      Walker2d-v4: "3,827"
      Ant-v4: "2,867"
      Humanoid-v4: "810"
      Swimmer-v4: "41"
      Reacher-v4: "-5.1"
  - method: Tianshou PPO
    source: thu-ml/tianshou, examples/mujoco/README.md
    protocol: v3 tasks, the peak test return within 1M steps, 10 seeds
    scores:
      HalfCheetah-v4: "5,784"
      Hopper-v4: "2,609"
      Walker2d-v4: "3,589"
      Ant-v4: "3,258"
      Humanoid-v4: "787"
      Swimmer-v4: "67"
      Reacher-v4: "-4.1"
  - method: Tianshou A2C
    source: thu-ml/tianshou, examples/mujoco/README.md
    protocol: v3 tasks, the peak test return within 1M steps, 10 seeds
    scores:
      HalfCheetah-v4: "1,830"
      Hopper-v4: "1,253"
      Walker2d-v4: "1,092"
      Ant-v4: "3,485"
      Humanoid-v4: "1,726"
      Swimmer-v4: "37"
      Reacher-v4: "-6.7"
  - method: CleanRL PPO
    source: vwxyzjn/cleanrl, docs/benchmark/ppo_continuous_action.md
    protocol: v4 tasks, 1M steps, 3 seeds
    scores:
      HalfCheetah-v4: "1,443"
      Hopper-v4: "2,383"
      Walker2d-v4: "2,288"
      Humanoid-v4: "716"
  - method: sb3-contrib TRPO
    source: DLR-RM/rl-baselines3-zoo, benchmark.md
    protocol: v3 tasks, 1M steps, one run, deterministic evaluation, gamma 0.9999 on Swimmer
    scores:
      HalfCheetah-v4: "1,785"
      Hopper-v4: "3,618"
      Walker2d-v4: "4,933"
      Ant-v4: "4,982"
      Swimmer-v4: "366"
