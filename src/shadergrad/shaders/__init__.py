"""Shaders for both GPU backends.

Kernels are templates in a subset of WGSL that `glsl` translates line by line. docs/architecture.md has its rules.
"""
