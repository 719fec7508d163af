"""Shaders for the GPU backends.

Kernels are templates in WGSL, which `language` checks and `glsl` and `spirv` translate. See docs/architecture.md.
"""
