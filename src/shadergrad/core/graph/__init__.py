"""What a program is: primitives, the nodes that apply them, tensors, and the recorders that see each use."""
