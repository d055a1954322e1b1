"""The formats of rl_clarity."""
