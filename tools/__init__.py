"""The development commands, and what the demo, tests and benchmarks share. Not part of the shipped pack."""
