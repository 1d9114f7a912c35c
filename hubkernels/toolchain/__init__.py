"""Compilers and headers, installed into the user's cache on first use. Nothing comes from the system."""
