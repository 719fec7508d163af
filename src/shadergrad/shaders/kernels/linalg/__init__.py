"""Matrix decompositions for the compute stage. They work in place, in float32, 32 columns at a time."""
