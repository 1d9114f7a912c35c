"""Turns a package or source files into a built kernel project in the cache, by way of their wheel."""
