"""Episodes on disk, in Minari's HDF5 layout."""
