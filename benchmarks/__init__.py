"""`python -m benchmarks`: how fast the installed `matrix` is, and how its time grows with the work."""
