"""Kernels on matrix hardware: half-precision operands, summed in float32."""
