"""Learning from a replay buffer: SAC."""
