"""Trajectories, normalisers, the rules that adapt, and returns. Nothing here imports TensorFlow."""

from trpo_kfac.rollouts.returns import discount, explained_variance, gae

__all__ = ["discount", "explained_variance", "gae"]
