"""A run's logs: progress.csv, monitor.csv and TensorBoard events."""
