"""Reads facts from compiled files, and judges none of them."""
