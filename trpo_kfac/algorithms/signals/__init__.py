"""What a policy is trained on: sources of rewards, and costs. They know no learner, so any can be given them."""
