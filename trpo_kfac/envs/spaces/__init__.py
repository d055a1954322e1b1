"""Observation and action spaces, and the arrays that networks make of them."""
