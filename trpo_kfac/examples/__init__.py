"""Small applied tasks whose answers are known. Each module has an env, its usual `heuristic` and its `reference`."""
