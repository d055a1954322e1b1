"""Agents of stable-baselines and SB3, read without either library."""
