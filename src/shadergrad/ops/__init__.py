"""The array functions: plain Python over primitives. `shadergrad` exports the public ones."""

from shadergrad.ops import indexing, interchange, transfer

__all__ = ["indexing", "interchange", "transfer"]
