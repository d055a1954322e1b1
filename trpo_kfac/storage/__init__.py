"""A run's folder: checkpoints and logs."""
