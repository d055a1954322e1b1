"""The figures of a report, and the learning curve of one run."""
