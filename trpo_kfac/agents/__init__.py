"""Networks with their normalisers, the actor and the collector that play them, and the policy that users load."""
