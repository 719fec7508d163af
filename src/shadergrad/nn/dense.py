"""Linear maps, embeddings and dropout."""

from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.late_float import is_known_number
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.nn.arguments import as_floats, as_integer, as_number
from shadergrad.nn.packed import PackedWeight
from shadergrad.ops.creation import zeros
from shadergrad.ops.elementwise import add, where
from shadergrad.ops.gathering import require_in_range
from shadergrad.ops.products import matmul
from shadergrad.ops.transfer import as_tensor, as_tensors, asarray
from shadergrad.primitives.autocast import rounding_for
from shadergrad.primitives.composite import composite
from shadergrad.primitives.linear import LINEAR, UNPACK, Linear, Unpack
from shadergrad.primitives.movement import TAKE
from shadergrad.transforms.bodies import detached
from shadergrad.transforms.grad_tape import is_watched


def _packed_product(x: Tensor, weight: PackedWeight) -> Tensor:
    (outputs, inputs), dtype = weight.shape, x.dtype
    if not x.size:
        return zeros((*x.shape[:-1], outputs), dtype=dtype, device=x.device)
    rows = x.reshape(-1, inputs).astype(rounding_for(dtype) or dtype)
    return apply(LINEAR, Linear(weight._packing, dtype), rows, weight._words).reshape(*x.shape[:-1], outputs)


def linear(x: Any, weight: Any, bias: Any = None) -> Tensor:
    """`x @ weight.T + bias`, with a weight of shape (out features, in features). A `PackedWeight` gives `x`'s type.

    >>> sg.nn.linear([1.0, 2.0], [[1.0, 1.0], [0.0, 3.0]], [0.5, 0.5]).tolist()
    [3.5, 6.5]
    """
    if isinstance(weight, PackedWeight):
        x = as_floats("linear", x, weight._words)
    else:
        x, weight = as_tensors(x, weight)
    if len(weight.shape) != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ValueError(f"linear: input {x.shape} and weight {weight.shape} don't match")
    product = _packed_product(x, weight) if isinstance(weight, PackedWeight) else matmul(x, weight.T)
    if bias is None:
        return product
    bias = as_tensor(bias, x)
    if bias.shape != weight.shape[:1]:
        raise ValueError(f"linear: a bias of shape {bias.shape} doesn't match {weight.shape[0]} output features")
    return add(product, bias)


def embedding(indices: Any, weight: Any, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight`, which may be a `PackedWeight`, at `indices`. Row `padding_idx` gets no gradient.

    >>> sg.nn.embedding([2, 0], sg.arange(6.0).reshape(3, 2)).tolist()
    [[4.0, 5.0], [0.0, 1.0]]
    """
    if isinstance(weight, PackedWeight):
        indices = as_tensor(indices, weight._words)
    else:
        indices, weight = as_tensors(indices, weight)
    if len(weight.shape) != 2:
        raise ValueError(f"embedding: expected a 2-D weight, got shape {weight.shape}")
    count = weight.shape[0]
    if padding_idx is not None and not -count <= as_integer("embedding", "padding_idx", padding_idx) < count:
        raise ValueError(f"embedding: padding_idx {padding_idx} is out of range for {count} rows")
    indices = indices if indices.size else indices.astype(int)
    require_in_range("embedding", indices, count)
    if isinstance(weight, PackedWeight):
        return apply(UNPACK, Unpack(weight._packing, weight.dtype), weight._words, indices)
    rows = apply(TAKE, 0, weight, indices)
    if padding_idx is None or not is_watched(rows):
        return rows
    positions = indices.astype(int)
    is_padding = (positions == padding_idx % count) | (positions == padding_idx % count - count)
    return where(is_padding[..., None], detached(rows), rows)


@composite
def _dropout(x: Tensor, draws: Tensor, p: Any) -> Tensor:
    # With p = 1 nothing is kept, and the gradient mustn't be 0 / 0.
    return where(draws >= p, x / (1 - p + (p == 1)), 0)


def dropout(x: Any, p: float = 0.5, training: bool = True, *, key: Any = None) -> Tensor:
    """Zero each element with probability `p`, and scale the others to keep the mean. `key` is from `sg.random`.

    >>> sg.nn.dropout(sg.ones(6), 0.5, key=sg.random.key(0)).tolist()
    [2.0, 2.0, 0.0, 0.0, 2.0, 0.0]
    """
    x, p = as_floats("dropout", x), as_number("dropout", "p", p, 0, 1)
    if not training or (is_known_number(p) and p == 0):
        return asarray(x)
    if key is None:
        raise ValueError("dropout: training needs a key from sg.random, and a new one for each step")
    return _dropout(x, xp.random.uniform(as_tensor(key, x), x.shape), p)
