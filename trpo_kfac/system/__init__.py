"""The machine: its cores, its matrix kernels and its RAM, and the way to a Ray cluster."""
