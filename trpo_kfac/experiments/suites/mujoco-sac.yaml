seeds: 3
score: evaluation
configs: [mujoco/sac]
settings: [eval.every=1e9]  # only after the last iteration
tasks:
  HalfCheetah-v4:
    random: -300
    speed: {sac: 2200}
  Hopper-v4:
    random: 18
    speed: {sac: 2200}
  Walker2d-v4:
    random: 2
    speed: {sac: 1900}
  Ant-v4:
    random: -80
    speed: {sac: 1350}
  Humanoid-v4:
    random: 110
    speed: {sac: 670}
published:
  - method: SAC
    source: dojeon-ai/SimbaV2, its baseline results
    protocol: v4 tasks, 1M steps
    scores: {HalfCheetah-v4: "11,321", Hopper-v4: "2,787", Walker2d-v4: "4,536", Ant-v4: "5,734", Humanoid-v4: "4,826"}
  - method: FlashSAC
    source: Holiday-Robot/FlashSAC, its result files
    protocol: v4 tasks, 1M steps
    scores: {HalfCheetah-v4: "14,465", Hopper-v4: "4,064", Walker2d-v4: "7,346", Ant-v4: "7,590", Humanoid-v4: "12,606"}
  - method: CleanRL SAC
    source: vwxyzjn/cleanrl
    protocol: v4 tasks, 1M steps
    scores: {HalfCheetah-v4: "9,635", Hopper-v4: "2,310", Walker2d-v4: "3,591", Humanoid-v4: "4,996"}
