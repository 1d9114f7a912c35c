"""Compiles a project's variants into its build/ folder."""

from hubkernels.builder.building import BuildResult, BuiltVariant, build, prefetch, source_hash

__all__ = ["BuildResult", "BuiltVariant", "build", "prefetch", "source_hash"]
