"""Attention without stored scores. The kernels for matrix hardware are in `cooperative`."""
