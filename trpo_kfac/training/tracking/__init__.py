"""Sends a run's config and log to Weights & Biases or MLflow."""
