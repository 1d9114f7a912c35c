"""Loads kernels from a hub, and from the cache when the hub fails.

A warm load makes no request and builds nothing, and importing is most of its time. So the modules that
it runs import the connection, the downloader and the builder only where they use them.
"""
