"""Functions of functions: `jit` and the gradients."""
