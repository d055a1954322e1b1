"""The on-policy learner, with ACKTR, TRPO, PPO and A2C as the policy's step."""
