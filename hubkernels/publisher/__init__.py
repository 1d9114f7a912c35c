"""Turns built variants into a release, and puts it on a hub in one commit."""

from hubkernels.publisher.publishing import PublishResult, publish

__all__ = ["PublishResult", "publish"]
