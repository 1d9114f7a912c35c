"""Compiles a project's variants into its build/ folder."""

from hubkernels.builder.entry import BuildResult, BuiltVariant, build, prefetch, source_hash

__all__ = ["BuildResult", "BuiltVariant", "build", "prefetch", "source_hash"]
