seeds: 3
score: evaluation
configs: [knac]
settings: [eval.every=1e9]  # only after the last iteration
tasks:
  HalfCheetah-v4:
    random: -300
    speed: {knac: 3300}
  Hopper-v4:
    random: 18
    speed: {knac: 3100}
  Walker2d-v4:
    random: 2
    speed: {knac: 2600}
  Ant-v4:
    random: -80
    speed: {knac: 2000}
  Humanoid-v4:
    random: 110
    speed: {knac: 1100}
published:
  - method: SAC
    source: dojeon-ai/SimbaV2, its baseline results
    protocol: v4 tasks, 1M steps
    scores: {HalfCheetah-v4: "11,321", Hopper-v4: "2,787", Walker2d-v4: "4,536", Ant-v4: "5,734", Humanoid-v4: "4,826"}
  - method: FlashSAC
    source: Holiday-Robot/FlashSAC, its result files
    protocol: v4 tasks, 1M steps
    scores: {HalfCheetah-v4: "14,465", Hopper-v4: "4,064", Walker2d-v4: "7,346", Ant-v4: "7,590", Humanoid-v4: "12,606"}
