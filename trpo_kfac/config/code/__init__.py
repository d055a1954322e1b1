"""The code that a config names: importing it, storing its paths, and deciding whether it may run."""
