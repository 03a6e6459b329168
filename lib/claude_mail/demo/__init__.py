"""A mail world on loopback: the demo runs in it, and so do the tests and benchmarks."""
