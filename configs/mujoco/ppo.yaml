# PPO on a MuJoCo task, from states.
# The rules that adapt are set as in mujoco/acktr.
version: 4
algo: ppo
exploration:
  novelty: 0
  until: 0.25
rollout:
  advantage_floor: 0
