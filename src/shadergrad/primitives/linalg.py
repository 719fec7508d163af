"""Decompositions of batches of matrices. Only the CPU has kernels for them, so a GPU counts each as a fallback.

One with several results packs them side by side along a last axis, as kernels for interface version 1 expect.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any, Literal, NoReturn

from shadergrad.core.dtypes import is_complex
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Shape, Spec, spec_of

_Layout = Callable[[Any, int, int], list[Shape]]  # from the attributes and one matrix's size to its results' shapes
_LAYOUTS: dict[Primitive, _Layout] = {}


def _packed(name: str, layout: _Layout, gradient: Callable[[Tensor, Application, int], Tensor]) -> Primitive:
    def rule(attrs: Any, x: Spec) -> Spec:
        return spec_of((*x.shape[:-2], sum(map(math.prod, layout(attrs, *x.shape[-2:])))), x.dtype)

    primitive = Primitive(name, rule, gradient)
    _LAYOUTS[primitive] = layout
    return primitive


def _unpack(primitive: Primitive, attrs: Any, x: Tensor, packed: Tensor) -> list[Tensor]:
    shapes = _LAYOUTS[primitive](attrs, *x.shape[-2:])
    bounds = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
    return [packed[..., a:b].reshape(x.shape[:-2] + shape) for (a, b), shape in zip(bounds, shapes, strict=True)]


def factorise(primitive: Primitive, attrs: Any, x: Tensor) -> list[Tensor]:
    """The results of a packing primitive, all in `x`'s type."""
    return _unpack(primitive, attrs, x, apply(primitive, attrs, x))


def _no_gradient(name: str, hint: str = "") -> Callable[..., NoReturn]:
    def gradient(*_: Any) -> NoReturn:
        raise NotImplementedError(f"{name}: has no gradient{hint}; stop_gradient treats its input as a constant")

    return gradient


def _real_input(name: str, use: Application) -> Tensor:
    if is_complex(use.inputs[0].dtype):
        _no_gradient(name, " for complex matrices")()
    return use.inputs[0]


def _solve_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    of_right_side = apply(SOLVE, None, use.inputs[0].mT, g)
    return of_right_side if index else -(of_right_side @ use.output.mT)


def _det_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return g[..., None, None] * apply(COFACTORS, None, use.inputs[0])


def _cofactors_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    inverse = apply(INV, None, use.inputs[0]).mT
    return (g * use.output).sum((-2, -1), keepdims=True) * inverse - use.output @ g.mT @ inverse


def _slogdet_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return g[..., 1, None, None] * apply(INV, None, _real_input("slogdet", use)).mT


def _cholesky_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    _real_input("cholesky", use)
    upper = use.output.mT
    inner = xp.tril(upper @ g)
    symmetric = (inner + xp.tril(inner, k=-1).mT) * 0.5
    return apply(SOLVE, None, upper, apply(SOLVE, None, upper, symmetric).mT)


def _eigh_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    x = _real_input("eigh", use)
    (values, vectors), (of_values, of_vectors) = (_unpack(EIGH, None, x, packed) for packed in (use.output, g))
    overlap = vectors.mT @ of_vectors
    twist, gaps = (overlap - overlap.mT) * 0.5, values[..., None, :] - values[..., :, None]
    # Equal eigenvalues do no harm where the result doesn't depend on how their vectors were chosen.
    inner = twist / xp.where((gaps == 0) & (twist == 0), 1, gaps)
    return (vectors @ inner + vectors * of_values[..., None, :]) @ vectors.mT


def _eigvalsh_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    vectors = factorise(EIGH, None, _real_input("eigvalsh", use))[1]
    return (vectors * g[..., None, :]) @ vectors.mT


def _svdvals_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    left, _values, right = factorise(SVD, False, _real_input("svdvals", use))
    return (left * g[..., None, :]) @ right


def _qr_layout(mode: Literal["reduced", "complete"], m: int, n: int) -> list[Shape]:
    inner = m if mode == "complete" else min(m, n)
    return [(m, inner), (inner, n)]


def _svd_layout(full_matrices: bool, m: int, n: int) -> list[Shape]:
    k = min(m, n)
    return [(m, m), (k,), (n, n)] if full_matrices else [(m, k), (k,), (k, n)]


SOLVE = Primitive("solve", lambda _, a, b: b, _solve_gradient)  # both have the same leading axes
INV = Primitive("inv", like_first_input, lambda g, use, _: -(use.output.mT @ g @ use.output.mT))
DET = Primitive("det", lambda _, x: spec_of(x.shape[:-2], x.dtype), _det_gradient)
COFACTORS = Primitive("cofactors", like_first_input, _cofactors_gradient)  # unlike an inverse, they always exist
CHOLESKY = Primitive("cholesky", like_first_input, _cholesky_gradient)
SLOGDET = _packed("slogdet", lambda _, m, n: [(), ()], _slogdet_gradient)
EIGH = _packed("eigh", lambda _, m, n: [(n,), (n, n)], _eigh_gradient)
EIGVALSH = _packed("eigvalsh", lambda _, m, n: [(n,)], _eigvalsh_gradient)
QR = _packed("qr", _qr_layout, _no_gradient("qr"))
SVD = _packed("svd", _svd_layout, _no_gradient("svd", ", nor has pinv, but svdvals has one"))
SVDVALS = _packed("svdvals", lambda _, m, n: [(min(m, n),)], _svdvals_gradient)
