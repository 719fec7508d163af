"""From a graph to launches: choosing kernels, grouping launches into stages, and assigning their memory."""
