"""The array API standard's Fourier transforms, and NumPy's two-dimensional ones."""

from collections.abc import Sequence
from typing import Any

from shadergrad.core import dtypes
from shadergrad.core.dtypes import is_complex, is_float
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import as_axes, as_ints
from shadergrad.ops.manipulation import along
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor, dtype_argument
from shadergrad.primitives.fft import FFT, Direction, Norm, Transform

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]  # fmt: skip

_Ints = Sequence[int] | None
_OPPOSITE: dict[Norm, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _resized(x: Tensor, axis: int, length: int) -> Tensor:
    if length <= x.shape[axis]:
        return along(x, axis, slice(length))
    return xp.pad(x, [(0, length - size if a == axis else 0) for a, size in enumerate(x.shape)])


def _checked(operation: str, norm: Norm | None) -> Norm:
    if norm is not None and norm not in _OPPOSITE:
        raise ValueError(f"{operation}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return norm or "backward"


def _transform(operation: str, direction: Direction, data: Any, lengths: Any, axes: Any, norm: Norm) -> Tensor:
    x, norm = as_tensor(data), _checked(operation, norm)
    if direction == "rfftn" and is_complex(x.dtype):
        raise TypeError(f"{operation}: needs real input, not {x.dtype}")
    if axes is None and lengths is not None:
        axes = range(-len(as_ints(operation, lengths)), 0)
    axes = as_axes(operation, axes, x.shape)
    sizes = [x.shape[axis] for axis in axes]
    if lengths is not None:
        lengths = as_ints(operation, lengths)
        if len(lengths) != len(axes):
            raise ValueError(f"{operation}: lengths {lengths} and axes {axes} differ in number")
        sizes = [size if length == -1 else length for size, length in zip(sizes, lengths, strict=True)]
    elif direction == "irfftn" and sizes:
        sizes[-1] = 2 * (sizes[-1] - 1)
    if min(sizes, default=0) < 1:
        raise ValueError(f"{operation}: can't transform {tuple(sizes)} points along axes {axes} of shape {x.shape}")
    for axis, size in zip(axes, sizes, strict=True):
        x = _resized(x, axis, size // 2 + 1 if direction == "irfftn" and axis == axes[-1] else size)
    x = cast(x, dtypes.promote(x.dtype, dtypes.float32 if direction == "rfftn" else dtypes.complex64))
    return apply(FFT, Transform(direction, axes, tuple(sizes), norm), x)


def fft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The discrete Fourier transform along `axis`, which is first cut or padded with zeros to `n`."""
    return _transform("fft", "fftn", x, n, axis, norm)


def fftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: Norm = "backward") -> Tensor:
    """`fft` along several axes, by default all, with the sizes `s`."""
    return _transform("fftn", "fftn", x, s, axes, norm)


def ifft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return _transform("ifft", "ifftn", x, n, axis, norm)


def ifftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `fftn`."""
    return _transform("ifftn", "ifftn", x, s, axes, norm)


def rfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """`fft` of real numbers, without the negative frequencies, which mirror the others."""
    return _transform("rfft", "rfftn", x, n, axis, norm)


def rfftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: Norm = "backward") -> Tensor:
    """`fftn` of real numbers, without the negative frequencies of the last of `axes`."""
    return _transform("rfftn", "rfftn", x, s, axes, norm)


def irfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfft`: `n` real numbers, by default twice as many as the frequencies above zero."""
    return _transform("irfft", "irfftn", x, n, axis, norm)


def irfftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfftn`. `s` is the result's size along `axes`."""
    return _transform("irfftn", "irfftn", x, s, axes, norm)


def fft2(x: Any, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`fftn`, by default over the last two axes.

    >>> sg.fft.fft2(sg.ones((2, 2))).real.tolist()
    [[4.0, 0.0], [0.0, 0.0]]
    """
    return _transform("fft2", "fftn", x, s, axes, norm)


def ifft2(x: Any, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`ifftn`, by default over the last two axes.

    >>> sg.fft.ifft2([[4.0, 0.0], [0.0, 0.0]]).real.tolist()
    [[1.0, 1.0], [1.0, 1.0]]
    """
    return _transform("ifft2", "ifftn", x, s, axes, norm)


def rfft2(x: Any, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`rfftn`, by default over the last two axes.

    >>> sg.fft.rfft2(sg.ones((4, 6))).shape
    (4, 4)
    """
    return _transform("rfft2", "rfftn", x, s, axes, norm)


def irfft2(x: Any, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`irfftn`, by default over the last two axes.

    >>> sg.fft.irfft2(sg.fft.rfft2(sg.ones((4, 5))), s=(4, 5)).shape
    (4, 5)
    """
    return _transform("irfft2", "irfftn", x, s, axes, norm)


def hfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real spectrum of a signal with Hermitian symmetry, of which `x` is the first half."""
    return _transform("hfft", "irfftn", xp.conj(x), n, axis, _OPPOSITE[_checked("hfft", norm)])


def ihfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `hfft`."""
    return xp.conj(_transform("ihfft", "rfftn", x, n, axis, _OPPOSITE[_checked("ihfft", norm)]))


def _frequencies(operation: str, n: int, d: float, dtype: Any, device: Any) -> Tensor:
    dtype, (n,) = dtype_argument(operation, dtype, dtypes.float32), as_ints(operation, n)
    if n < 1 or not is_float(dtype):
        raise ValueError(f"{operation}: needs at least one point and a float type, got {n} and {dtype}")
    cycles = xp.arange(n // 2 + 1 if operation == "rfftfreq" else n, device=device)
    if operation == "fftfreq":
        cycles = xp.where(cycles < (n + 1) // 2, cycles, cycles - n)
    return cast(cast(cycles, dtypes.promote(dtype, dtypes.float32)) / (n * d), dtype)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The frequency of each output of `fft`, for `n` samples that are `d` apart."""
    return _frequencies("fftfreq", n, d, dtype, device)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The frequency of each output of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies("rfftfreq", n, d, dtype, device)


def _shifted(operation: str, x: Tensor, axes: int | _Ints, sign: int) -> Tensor:
    axes = as_axes(operation, axes, x.shape)
    return xp.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axis=axes)


def fftshift(x: Any, /, axes: int | _Ints = None) -> Tensor:
    """A spectrum with frequency zero moved to the middle."""
    return _shifted("fftshift", as_tensor(x), axes, 1)


def ifftshift(x: Any, /, axes: int | _Ints = None) -> Tensor:
    """The inverse of `fftshift`, which differs from it at odd lengths."""
    return _shifted("ifftshift", as_tensor(x), axes, -1)
