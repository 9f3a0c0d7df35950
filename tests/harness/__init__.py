"""Runs the real executables and the labs, for the end-to-end tests and the benchmarks."""
