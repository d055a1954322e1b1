"""Grids of runs, their jobs here and on Ray, and the shipped suites. Nothing here loads TensorFlow."""
