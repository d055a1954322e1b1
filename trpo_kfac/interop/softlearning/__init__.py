"""The settings and policies of softlearning."""
