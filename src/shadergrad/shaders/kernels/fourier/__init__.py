"""Fourier transforms: passes of any length, in shared memory where there is some."""
