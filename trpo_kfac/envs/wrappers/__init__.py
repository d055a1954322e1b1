"""Layers around an env that change its API or what it shows."""
