"""Runs kernels: their declared cases, golden vectors and benchmarks."""
