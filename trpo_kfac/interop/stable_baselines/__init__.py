"""The agents, settings and monitor files of stable-baselines and SB3, read without either library."""
