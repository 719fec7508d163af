"""The two errors that no built-in type describes."""


class BackendError(RuntimeError):
    """A device can't start, is lost, or can't run an operation in `strict` mode."""


class TracingError(TypeError):
    """A value was needed that doesn't exist while `jit` traces a function."""
