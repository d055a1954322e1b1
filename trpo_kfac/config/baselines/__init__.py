"""The settings of stable-baselines and SB3, in our terms."""
