"""PettingZoo envs. The learner sits in seats, and sees each seat as an env of its own."""
