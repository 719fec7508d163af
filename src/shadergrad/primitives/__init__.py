"""The primitives: for each its attributes, shape rule, gradient and, where it has one, its decomposition."""
