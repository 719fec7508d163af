"""Steps that norms and variances share, which hold for values that are nearly equal, huge or tiny."""

import math

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp

Axes = tuple[int, ...]


def _minus_mean(x: Tensor, axes: Axes) -> Tensor:
    """Negated, because the pass that refines a written-out `x - mean(x)` must not find one here."""
    return x.sum(axes, keepdims=True) / -math.prod(x.shape[axis] for axis in axes)


def centred(x: Tensor, axes: Axes) -> Tensor:
    """`x` minus its mean, which is exactly 0 for equal values.

    A mean is rounded, and dividing by a small deviation magnifies that error. What is left after taking it off
    is small, so the mean of that is the error, to many more digits.
    """
    rough = x + _minus_mean(x, axes)
    correction = _minus_mean(rough, axes)
    return rough + xp.where(xp.isfinite(correction), correction, 0)


def scale_for_squares(x: Tensor, axes: Axes, epsilon: float = 0.0) -> Tensor:
    """A power of two for each slice, after which its sum of squares neither overflows nor underflows.

    It is 1 for ordinary values, and for tiny ones beside a larger `epsilon`. No gradient flows through it.
    """
    bound, step = (2.0**340, 2.0**700) if x.dtype.itemsize == 8 else (2.0**40, 2.0**86)
    largest = xp.abs(x).max(axes, keepdims=True)
    is_tiny = largest * largest + epsilon < bound**-2
    return xp.where(largest > bound, 1 / step, xp.where(is_tiny, step, xp.ones_like(largest)))


def root_of_sum(total: Tensor, degree: float = 2) -> Tensor:
    """A root's slope at 0 is infinite, but the gradient of a norm or a deviation is 0 there, as in PyTorch."""
    is_zero = total == 0
    safe = xp.where(is_zero, 1, total)
    return xp.where(is_zero, 0 if degree > 0 else math.inf, xp.sqrt(safe) if degree == 2 else safe ** (1 / degree))
