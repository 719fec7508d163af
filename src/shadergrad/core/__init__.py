"""The engine: tensors, tracing, placement, the registries, and plans. It knows no operation and no backend."""
