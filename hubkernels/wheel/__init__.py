"""Builds existing torch extensions, unmodified, with their own build backends."""
