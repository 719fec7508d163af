"""The array functions: plain Python over primitives. `shadergrad` exports the public ones."""

from shadergrad.ops import indexing, transfer

__all__ = ["indexing", "transfer"]
