"""Self-play, for any learner: its opponents are its earlier selves."""
