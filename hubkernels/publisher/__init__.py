"""Turns built variants into a release, and puts it on a hub so that no reader gets half a variant."""
