"""The discrete Fourier transform."""

from typing import Literal, NamedTuple, TypeAlias

from shadergrad.core.dtypes import complex64, promote, real_part
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.rules import linear, next_axes

Direction: TypeAlias = Literal["fftn", "ifftn", "rfftn", "irfftn"]
Norm: TypeAlias = Literal["backward", "ortho", "forward"]


class Transform(NamedTuple):
    """The input already has the length that `sizes` asks for along each axis."""

    name: Direction
    axes: tuple[int, ...]
    sizes: tuple[int, ...]  # of the signal; the spectrum of a real one keeps half of the last axis
    norm: Norm


def _rule(transform: Transform, x: Spec) -> Spec:
    name, axes, sizes, _ = transform
    shape = list(x.shape)
    shape[axes[-1]] = sizes[-1] // 2 + 1 if name == "rfftn" else sizes[-1]
    return spec_of(shape, real_part(x.dtype) if name == "irfftn" else promote(x.dtype, complex64))


def _gradient(g: Tensor, use: Application, _: int) -> Tensor:
    # The transform's matrix is symmetric, and the real transforms are parts of the complex ones.
    transform: Transform = use.attrs
    x, axis, length = use.inputs[0], transform.axes[-1], transform.sizes[-1]
    if transform.name == "rfftn":
        whole = xp.pad(g, [(0, length - g.shape[a] if a == axis else 0) for a in range(g.ndim)])
        return xp.real(apply(FFT, transform._replace(name="fftn"), whole))
    if transform.name == "irfftn":
        whole = apply(FFT, transform._replace(name="ifftn"), g.astype(x.dtype))
        frequency = xp.arange(x.shape[axis], device=x.device).reshape(-1, *(1,) * (x.ndim - axis - 1))
        has_mirror = (frequency > 0) & (2 * frequency < length)
        return whole[(slice(None),) * axis + (slice(x.shape[axis]),)] * (has_mirror + 1)
    return apply(FFT, transform, g)


FFT = Primitive("fft", _rule, _gradient, tangent=linear, batch=next_axes)
