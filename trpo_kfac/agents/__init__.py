"""Networks with their normalisers, and the policy that users load."""
