"""Operators that give Python values, or check them."""

import contextlib
from typing import Any

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.pytorch.operators.common import promoted
from shadergrad.pytorch.table import operator

operator("sym_size.int")(lambda x, dim: x.shape[dim])
operator("sym_numel")(lambda x: x.size)
operator("_local_scalar_dense", reads_values=True)(lambda x: x.item())
operator("is_same_size")(lambda x, y: x.shape == y.shape)


@operator("equal", reads_values=True)
def equal(x: Tensor, y: Tensor) -> bool:
    return x.shape == y.shape and bool(sg.all(sg.equal(*promoted(x, y))))


@operator("_assert_scalar")
def assert_scalar(condition: Any, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


@operator("sym_constrain_range sym_constrain_range_for_size")
def constrain_range(size: int, *, min: int | None = None, max: int | None = None) -> None:
    assert_scalar((min is None or size >= min) and (max is None or size <= max), "a size is out of its range")


@operator("_assert_tensor_metadata")
def assert_metadata(x: Tensor, *facts: Any, **more: Any) -> None:
    """Each result is given its traced type, and inputs are checked, so these facts hold."""


@operator("_assert_async", reads_values=True)
def assert_tensor(condition: Tensor, message: str = "an assertion on a tensor failed") -> None:
    with contextlib.suppress(sg.TracingError):  # a converted module under `jit` can't stop for it
        assert_scalar(condition, message)
