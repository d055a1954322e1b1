"""A policy as a graph that other runtimes load."""
