"""Kernels that use vectors, registers and shared memory. Each states its conditions."""
