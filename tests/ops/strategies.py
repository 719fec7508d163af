"""Seeded Hypothesis strategies that draw tensors through shadergrad's own array API namespace."""

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.array_api import make_strategies_namespace

import shadergrad as sg
from tests.support import assert_same

with sg.options(device="cpu"):  # Hypothesis tries the namespace out, which would start the default device
    xps = make_strategies_namespace(sg, api_version="2024.12")

GPU_DTYPES = [sg.bool, sg.int8, sg.uint8, sg.int32, sg.uint32, sg.int64, sg.float16, sg.float32]
FALLBACK_DTYPES = [sg.int16, sg.uint16, sg.uint64, sg.float64, sg.complex64, sg.complex128]


def seeded(examples):
    """Runs the decorated function at once on `examples` draws, the same ones every time."""

    def run(check):
        configured = settings(
            max_examples=examples, derandomize=True, database=None, deadline=None,
            suppress_health_check=list(HealthCheck), phases=[Phase.generate],
        )  # fmt: skip
        configured(given(st.data())(lambda data: check(data.draw)))()

    return run


def shapes(min_dims=0, max_dims=3, min_side=0, max_side=5):
    return xps.array_shapes(min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=max_side)


def axes_of(rank):
    return st.none() | xps.valid_tuple_axes(rank) | (st.integers(-rank, rank - 1) if rank else st.none())


@st.composite
def tensors(draw, dtype, shape, small=False):
    """Any values of the type but subnormal ones. With `small`, whole numbers whose sums and products are exact."""
    if small and dtype.kind != "b":
        elements = st.integers(0 if dtype.kind == "u" else -3, 3).map(lambda number: dtype.type(number).item())
    elif dtype == sg.float16:  # not one of the standard's types
        elements = st.floats(width=16)
    else:
        elements = xps.from_dtype(dtype, **({"allow_subnormal": False} if dtype.kind in "fc" else {}))
    # Hypothesis reads its tensors back one element at a time, which is quick only on the CPU.
    with sg.options(device="cpu"):
        drawn = draw(
            xps.arrays(sg.float32 if dtype == sg.float16 else dtype, shape, elements=elements, fill=st.nothing())
        )
    return sg.asarray(drawn.numpy(), dtype=dtype)


def assert_agrees(actual, expected, ulps=0):
    """Element by element: the same type, NaNs, infinities and signs of zero, and values within `ulps`."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind not in "fc":
        return assert_same(actual, expected)
    info = np.finfo(expected.dtype)
    flushed = 0 if expected.dtype == np.float16 else float(info.smallest_normal)
    np.testing.assert_allclose(
        actual,
        expected,
        rtol=ulps * float(info.eps),
        atol=max(flushed, ulps * float(info.smallest_subnormal)),
        strict=True,
    )
    if expected.dtype.kind == "f":
        assert_same(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
