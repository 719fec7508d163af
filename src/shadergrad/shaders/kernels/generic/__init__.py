"""Kernels written as "the value at output index i": the fallback behind each tuned kernel, and its oracle."""
