"""Scores over many tasks, each normalised by its references, after Agarwal et al. 2021."""
