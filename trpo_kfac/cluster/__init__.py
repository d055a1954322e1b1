"""The cores that a run may use: this machine's, and those that Ray reaches."""
