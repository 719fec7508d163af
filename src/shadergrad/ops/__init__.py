"""The array functions: plain Python over primitives. `shadergrad` exports the public ones."""

from shadergrad.ops import indexing, interchange, scalar_calls, transfer, updating

__all__ = ["indexing", "interchange", "scalar_calls", "transfer", "updating"]
