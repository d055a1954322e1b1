"""Small applied tasks whose answers are known. Each module has an env, its usual `heuristic` and its `reference`.

Actions don't change an env's random draws, so two policies meet the same luck on the same seed.
"""
