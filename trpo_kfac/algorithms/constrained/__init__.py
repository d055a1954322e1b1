"""A limit on an episode's mean cost: by a Lagrange multiplier under any on-policy algorithm, or by CPO's own step."""
