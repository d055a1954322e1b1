"""The parts that only the recipe of Wu et al. 2017 uses. docs/algorithms/acktr.md gives the key that chooses each."""
