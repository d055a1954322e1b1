"""The parts that only the recipe of Wu et al. 2017 uses. configs/classic/acktr.yaml has the keys that choose them."""
