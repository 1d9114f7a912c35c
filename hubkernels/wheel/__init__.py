"""Builds existing torch extensions, unmodified. Imports nothing, because each compiler call loads it."""
