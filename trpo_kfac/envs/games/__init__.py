"""Atari and procgen."""
