"""Functions that rearrange elements, against NumPy."""

import numpy as np
import pytest
from hypothesis import strategies as st

import shadergrad as sg
from tests.ops.strategies import GPU_DTYPES, axes_of, seeded, shapes, tensors, xps
from tests.support import assert_same


def one_axis(x):
    return st.integers(-x.ndim, x.ndim - 1)


def counts(length):
    return st.lists(st.integers(0, 3), min_size=length, max_size=length)


def _roll(draw, x):
    axis = draw(axes_of(x.ndim))
    return [tuple(draw(st.integers(-9, 9)) for _ in axis) if type(axis) is tuple else draw(st.integers(-9, 9))], {
        "axis": axis
    }


def _repeat(draw, x):
    axis = draw(st.none() | one_axis(x))
    return [draw(st.integers(0, 3) | counts(x.size if axis is None else x.shape[axis]).map(np.int32))], {"axis": axis}


def _moveaxis(draw, x):
    count = draw(st.integers(0, x.ndim))
    return [tuple(draw(st.permutations(range(x.ndim)))[:count]) for _ in range(2)], {}


def _pad(draw, x):
    mode = draw(st.sampled_from(["constant", "edge", "reflect", "symmetric", "wrap"] if x.size else ["constant"]))
    return [[draw(counts(2)) for _ in x.shape], mode], {"constant_values": 1} if mode == "constant" else {}


def _diff(draw, x):
    ends = {end: x.numpy() for end in ("prepend", "append") if draw(st.booleans())}
    return [], {"axis": draw(one_axis(x)), "n": draw(st.integers(1, 3)), **ends}


# For each function: the fewest dimensions it takes, and how to draw its other arguments.
CALLS = {
    "broadcast_to": (0, lambda draw, x: ([(2, *(3 if size == 1 else size for size in x.shape))], {})),
    "diff": (1, _diff),
    "expand_dims": (0, lambda draw, x: ([], {"axis": draw(st.integers(-x.ndim - 1, x.ndim))})),
    "flip": (0, lambda draw, x: ([], {"axis": draw(axes_of(x.ndim))})),
    "matrix_transpose": (2, lambda draw, x: ([], {})),
    "moveaxis": (0, _moveaxis),
    "pad": (1, _pad),
    "permute_dims": (0, lambda draw, x: ([tuple(draw(st.permutations(range(x.ndim))))], {})),
    "repeat": (1, _repeat),
    "reshape": (1, lambda draw, x: ([(-1, x.shape[0]) if x.size else x.shape[::-1]], {})),
    "roll": (1, _roll),
    "squeeze": (
        0,
        lambda draw, x: ([], {"axis": tuple(a for a, n in enumerate(x.shape) if n == 1 and draw(st.booleans()))}),
    ),
    "tile": (0, lambda draw, x: ([tuple(draw(counts(draw(st.integers(0, 4)))))], {})),
}
some_dtypes = st.sampled_from([sg.float32, sg.int64, sg.uint8, sg.bool])
some_shapes = lambda rank: shapes(rank, min_side=1) | shapes(rank, min_side=2) | shapes(rank)  # noqa: E731


@pytest.mark.costly
@pytest.mark.parametrize("name", CALLS)
def test_against_numpy(backend, name):
    rank, arguments = CALLS[name]

    @seeded(20)
    def _(draw):
        x = draw(tensors(draw(some_dtypes), some_shapes(rank)))
        args, kwargs = arguments(draw, x)
        with np.errstate(all="ignore"):
            assert_same(getattr(sg, name)(x, *args, **kwargs), getattr(np, name)(x.numpy(), *args, **kwargs))


def test_joining_and_splitting(backend):
    @seeded(20)
    def _(draw):
        x = draw(tensors(draw(st.sampled_from(GPU_DTYPES)), some_shapes(1)))
        y, axis = draw(tensors(x.dtype, x.shape)), draw(one_axis(x))
        assert_same(sg.stack([x, y], axis=axis), np.stack([x, y], axis=axis))
        for along in (axis, None):
            assert_same(sg.concat([x, y], axis=along), np.concat([x, y], axis=along))
        for actual, expected in zip(sg.unstack(x, axis=axis), np.unstack(x.numpy(), axis=axis), strict=True):
            assert_same(actual, expected)


def test_broadcast_arrays(backend):
    @seeded(10)
    def _(draw):
        operands = [draw(tensors(sg.int32, shape)) for shape in draw(xps.mutually_broadcastable_shapes(3)).input_shapes]
        for actual, expected in zip(sg.broadcast_arrays(*operands), np.broadcast_arrays(*operands), strict=True):
            assert_same(actual, expected)


def test_diff_with_numbers_at_the_ends(backend):
    assert_same(sg.diff(np.int8([[1, 4], [2, 2]]), prepend=0, append=9), np.int8([[1, 3, 5], [2, 0, 7]]))
