"""Envs that are a batch already: the vector envs of gym, gymnasium and stable-baselines."""
