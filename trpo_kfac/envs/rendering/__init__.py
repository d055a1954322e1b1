"""Frames of an env, for the agent and for recordings."""
