seeds: 2
score: training
configs: [atari/acktr]
settings: [steps=1e7]
tasks:
  Pong-v5: {speed: {acktr: 440}}
  Breakout-v5: {speed: {acktr: 440}}
  BeamRider-v5: {speed: {acktr: 440}}
  Qbert-v5: {speed: {acktr: 440}}
  Seaquest-v5: {speed: {acktr: 440}}
  SpaceInvaders-v5: {speed: {acktr: 440}}
published:
  - method: ACKTR
    source: Wu et al. 2017, Figure 1, as kept in openai/baselines-results (acktr_results.ipynb)
    protocol: training return at 10M steps, 2 seeds, on gym's NoFrameskip games
    scores:
      Pong-v5: "~20.5"
      Breakout-v5: "~440"
      BeamRider-v5: "~6,300"
      Qbert-v5: "~18,000"
      Seaquest-v5: "~1,680"
      SpaceInvaders-v5: "~1,000"
  - method: A2C
    source: Wu et al. 2017, Figure 1, as kept in openai/baselines-results (acktr_results.ipynb)
    protocol: training return at 10M steps, 2 seeds, on gym's NoFrameskip games
    scores:
      Pong-v5: "~18.5"
      Breakout-v5: "~295"
      BeamRider-v5: "~2,700"
      Qbert-v5: "~5,000"
      Seaquest-v5: "~1,250"
      SpaceInvaders-v5: "~700"
