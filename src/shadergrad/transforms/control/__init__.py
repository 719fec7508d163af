"""Loops and branches: the functions that trace them, and the primitives that hold their bodies."""
