"""A limit on an episode's mean cost: the signal that steers the policy, and the checks that the limit is met."""
