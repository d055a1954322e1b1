"""The ways to step many envs at once: envpool, in this process, in workers, and on Ray."""
