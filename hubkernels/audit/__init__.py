"""Proves variants portable by reading them, never by running them."""
