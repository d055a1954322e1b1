"""What runs after each iteration: the trainer's own callbacks, and the user's."""
