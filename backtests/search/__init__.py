"""Many runs at once: comparisons, sweeps and the history of past runs."""
