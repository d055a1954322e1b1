"""The shipped sweeps that `reproduce` runs."""
