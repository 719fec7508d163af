"""NumPy's names and conventions for what the standard spells differently."""

import itertools
from collections.abc import Sequence
from typing import Any

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import as_axis, as_ints
from shadergrad.ops.manipulation import along
from shadergrad.ops.transfer import as_tensor, as_tensors, asarray


def _with_axes(x: Tensor, least: int) -> Tensor:
    return x.reshape((1,) * (least - x.ndim) + x.shape)


def array(obj: Any, /, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0, device: Any = None) -> Tensor:
    """`asarray`, with leading axes added until there are `ndmin`.

    >>> sg.array([1, 2], ndmin=2).tolist()
    [[1, 2]]
    """
    return _with_axes(asarray(obj, dtype=dtype, device=device, copy=copy), ndmin)


def concatenate(arrays: Sequence[Any], /, axis: int | None = 0, *, dtype: Any = None) -> Tensor:
    """`concat`, in `dtype` if that is given.

    >>> sg.concatenate([sg.ones(2), sg.zeros(1)], dtype=sg.int32).tolist()
    [1, 1, 0]
    """
    return xp.concat(arrays if dtype is None else [xp.astype(x, dtype) for x in arrays], axis)


def hstack(arrays: Sequence[Any], /, *, dtype: Any = None) -> Tensor:
    """Tensors joined along their second axis, or vectors end to end.

    >>> sg.hstack([sg.ones(2), sg.zeros(1)]).tolist()
    [1.0, 1.0, 0.0]
    """
    parts = [_with_axes(x, 1) for x in as_tensors(*arrays)]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0, dtype=dtype)


def vstack(arrays: Sequence[Any], /, *, dtype: Any = None) -> Tensor:
    """Tensors joined along their first axis, with vectors as rows.

    >>> sg.vstack([sg.ones(2), sg.zeros(2)]).tolist()
    [[1.0, 1.0], [0.0, 0.0]]
    """
    return concatenate([_with_axes(x, 2) for x in as_tensors(*arrays)], dtype=dtype)


def _split(operation: str, x: Tensor, sections: Any, axis: int) -> list[Tensor]:
    axis, cuts = as_axis(operation, axis, x.shape), as_ints(operation, sections)
    if not isinstance(sections, Sequence) and not getattr(sections, "ndim", 0):
        (count,) = cuts
        if count < 1 or (operation == "split" and x.shape[axis] % count):
            raise ValueError(f"{operation}: can't cut axis {axis} of shape {x.shape} into {count} equal parts")
        size, longer = x.shape[axis] // count, 0 if operation == "split" else x.shape[axis] % count
        cuts = tuple(part * size + min(part, longer) for part in range(1, count))
    return [along(x, axis, slice(*ends)) for ends in itertools.pairwise((None, *cuts, None))]


def split(x: Any, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """`x` cut along `axis` at these indices, or into this many equal parts.

    >>> [x.tolist() for x in sg.split(sg.arange(5), [2])]
    [[0, 1], [2, 3, 4]]
    """
    return _split("split", as_tensor(x), indices_or_sections, axis)


def array_split(x: Any, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """`split`, where the first parts may be one longer than the rest.

    >>> [len(part) for part in sg.array_split(sg.arange(7), 3)]
    [3, 2, 2]
    """
    return _split("array_split", as_tensor(x), indices_or_sections, axis)


def transpose(x: Any, /, axes: Sequence[int] | None = None) -> Tensor:
    """`permute_dims`, by default with the axes reversed.

    >>> sg.transpose(sg.ones((2, 3, 4))).shape
    (4, 3, 2)
    """
    return as_tensor(x).transpose(axes)


def dot(a: Any, b: Any, /) -> Tensor:
    """Sums of products over the last axis of `a` and the last but one of `b`, or its only one. Numbers multiply.

    >>> sg.dot([1, 2, 3], [4, 5, 6]).item()
    32
    """
    x1, x2 = as_tensors(a, b)
    if not x1.ndim or not x2.ndim:
        return xp.multiply(a, b)
    if x1.shape[-1] != x2.shape[-min(2, x2.ndim)]:
        raise ValueError(f"dot: shapes {x1.shape} and {x2.shape} don't align")
    return x1 @ x2 if x2.ndim <= 2 else xp.tensordot(x1, x2, axes=(-1, -2))


def outer(a: Any, b: Any, /) -> Tensor:
    """The product of each element of `a` with each of `b`, as a matrix.

    >>> sg.outer([1, 2], [1, 10]).tolist()
    [[1, 10], [2, 20]]
    """
    return xp.linalg.outer(*(x.flatten() for x in as_tensors(a, b)))


def diag(v: Any, /, k: int = 0) -> Tensor:
    """A matrix's `k`-th diagonal, or the matrix that has a vector there and zeros elsewhere.

    >>> sg.diag([[1, 2], [3, 4]]).tolist()
    [1, 4]
    """
    x, (k,) = as_tensor(v), as_ints("diag", k)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag: needs a vector or a matrix, not shape {x.shape}")
    if x.ndim == 2:
        return xp.linalg.diagonal(x, offset=k)
    row = xp.pad(x, (max(k, 0), max(-k, 0)))
    return xp.where(xp.eye(row.size, k=k, dtype=bool, device=x.device), row, False)


def cumsum(x: Any, /, axis: int | None = None, dtype: Any = None) -> Tensor:
    """`cumulative_sum`, by default of the flattened tensor.

    >>> sg.cumsum([[1, 2], [3, 4]]).tolist()
    [1, 3, 6, 10]
    """
    return asarray(x, dtype=dtype).cumsum(axis, dtype)


def cumprod(x: Any, /, axis: int | None = None, dtype: Any = None) -> Tensor:
    """`cumulative_prod`, by default of the flattened tensor.

    >>> sg.cumprod([[1, 2], [3, 4]]).tolist()
    [1, 2, 6, 24]
    """
    return asarray(x, dtype=dtype).cumprod(axis, dtype)
