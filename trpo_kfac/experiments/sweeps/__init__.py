"""Grids of runs, and their jobs here and on Ray. Nothing here imports TensorFlow."""
