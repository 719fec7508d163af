"""Seeded Hypothesis strategies for the functions that index, scan and sort."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.array_api import make_strategies_namespace

xps = make_strategies_namespace(np)
GPU_DTYPES = ["bool", "int8", "uint8", "int32", "uint32", "int64", "float16", "float32"]


def examples(count):
    """The test gets `data` to draw from."""
    seeded = settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    return lambda test: seeded(given(data=st.data())(test))


def shapes(min_dims=1, min_side=0):
    short = xps.array_shapes(min_dims=min_dims, max_dims=3, min_side=min_side, max_side=5)
    return short | st.tuples(st.integers(1, 3), st.integers(1, 150)).flatmap(st.permutations).map(tuple)


def arrays(dtype, shape=None):
    """Any values of the type, but no subnormal floats, which a GPU may flush to zero."""
    shape = shapes() if shape is None else shape
    if dtype == "float16":  # the standard has no such type
        halves = st.floats(width=16, allow_subnormal=False)
        return xps.arrays(np.float32, shape, elements=halves).map(lambda x: x.astype(dtype))
    return xps.arrays(getattr(np, dtype), shape, elements={"allow_subnormal": False} if "float" in dtype else None)


def axes(x):
    return st.integers(-x.ndim, x.ndim - 1)


def index_arrays(length, shape, dtype="int32"):
    lowest = 0 if dtype.startswith("u") else -length
    return xps.arrays(getattr(np, dtype), shape, elements=st.integers(lowest, length - 1), fill=st.nothing())
