"""The errors that no built-in type describes, and warnings."""

import sys
import warnings


class BackendError(RuntimeError):
    """A device can't start, is lost, or can't run an operation in `strict` mode."""


class FaultyDriverError(BackendError):
    """A device starts, but computes wrongly."""


class TracingError(TypeError):
    """A value was needed that doesn't exist while `jit` traces a function."""


def warn(message: str) -> None:
    """A `RuntimeWarning` that points at the nearest line outside shadergrad."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "shadergrad":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
