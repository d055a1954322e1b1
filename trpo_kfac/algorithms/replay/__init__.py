"""Learning from a replay buffer: SAC and KNAC."""
