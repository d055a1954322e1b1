"""Many runs: sweeps, searches, the shipped suites, and reports."""
