"""Creation and data type functions against NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import strategies as st

import shadergrad as sg
from tests.ops.strategies import FALLBACK_DTYPES, GPU_DTYPES, assert_agrees, seeded, shapes, tensors
from tests.support import assert_close, assert_same

dtypes = st.sampled_from(GPU_DTYPES)
ALL_DTYPES = GPU_DTYPES + FALLBACK_DTYPES


def test_fills(backend):
    @seeded(25)
    def _(draw):
        shape, dtype = draw(shapes()), draw(dtypes)
        like, value = draw(tensors(dtype, shape)), draw(tensors(dtype, ())).item()
        assert_agrees(sg.full(shape, value, dtype=dtype), np.full(shape, value, dtype))
        assert_agrees(sg.full_like(like, value), np.full(shape, value, dtype))
        for name, fill in (("zeros", 0), ("empty", 0), ("ones", 1)):
            assert_same(getattr(sg, name)(shape, dtype=dtype), np.full(shape, fill, dtype))
            assert_same(getattr(sg, f"{name}_like")(like), np.full(shape, fill, dtype))


def test_integer_arange(backend):
    @seeded(40)
    def _(draw):
        dtype = draw(st.sampled_from([sg.int8, sg.uint8, sg.int32, sg.uint32, sg.int64]))
        start, stop = (draw(st.integers(sg.iinfo(dtype).min, sg.iinfo(dtype).max)) for _ in range(2))
        step = (stop - start) // draw(st.integers(-2, 20).filter(bool)) or 1
        assert_same(sg.arange(start, stop, step, dtype=dtype), np.array(range(start, stop, step), dtype))


@pytest.mark.gpu
def test_float_ranges_are_accurate_in_every_element(backend):
    @seeded(40)
    def _(draw):
        start, stop = (draw(st.integers(-(10**6), 10**6)) / 1000 for _ in range(2))
        count, endpoint = draw(st.integers(0, 3000)), draw(st.booleans())
        step = (stop - start) / (count + 0.5) or 0.1
        for actual, expected in (
            (sg.arange(start, stop, step), start + step * np.arange(len(np.arange(start, stop, step)))),
            (sg.linspace(start, stop, count, endpoint=endpoint), np.linspace(start, stop, count, endpoint=endpoint)),
        ):
            assert actual.dtype == sg.float32
            np.testing.assert_allclose(actual, expected, rtol=4e-7, atol=1e-12)
        assert sg.linspace(start, stop, 7)[::6].tolist() == [np.float32(start), np.float32(stop)]


def test_ranges_of_other_kinds(backend):
    assert_same(sg.arange(0, 2**40, 2**38, dtype=sg.float32), np.arange(0, 2**40, 2**38, dtype=np.float32))
    assert_same(sg.arange(sg.asarray(3)), np.int32([0, 1, 2]))
    assert_close(sg.linspace(sg.asarray([0.0, 1.0]), 3, 4), np.linspace([0, 1], 3, 4))
    assert_close(sg.jit(lambda x, end: x + sg.linspace(0, end, 3))(sg.zeros(3), 5.0), [0, 2.5, 5])
    with sg.options(strict=False):
        assert_same(sg.linspace(0, 1, 11, dtype=sg.float64), np.linspace(0, 1, 11))
        assert_same(sg.linspace(-3, 7, 5, dtype=sg.int32), np.linspace(-3, 7, 5, dtype=np.int32))
        assert_same(sg.linspace(0, 2j, 3), np.complex64([0, 1j, 2j]))


def test_eye_and_triangles(backend):
    @seeded(25)
    def _(draw):
        x, k = draw(tensors(draw(dtypes), shapes(min_dims=2))), draw(st.integers(-6, 6))
        assert_same(sg.eye(*x.shape[-2:], k=k, dtype=x.dtype), np.eye(*x.shape[-2:], k=k, dtype=x.dtype))
        assert_same(sg.tril(x, k=k), np.tril(x.numpy(), k))
        assert_same(sg.triu(x, k=k), np.triu(x.numpy(), k))


def test_meshgrid(backend):
    @seeded(15)
    def _(draw):
        vectors = draw(st.lists(tensors(sg.int32, shapes(1, 1)), max_size=3))
        indexing = draw(st.sampled_from(["xy", "ij"]))
        grids = sg.meshgrid(*vectors, indexing=indexing)
        for actual, expected in zip(grids, np.meshgrid(*map(np.asarray, vectors), indexing=indexing), strict=True):
            assert_same(actual, expected)


@pytest.mark.costly
@pytest.mark.gpu
@pytest.mark.parametrize("source", GPU_DTYPES, ids=str)
def test_astype(backend, source):
    @seeded(5)
    def _(draw):
        x = draw(tensors(source, (13,)))
        for target in GPU_DTYPES:
            values = x.numpy()
            if source.kind == "f" and target.kind in "iu":  # NumPy leaves the others undefined
                limits, wide = sg.iinfo(target), values.astype(np.float64)
                values = np.where((wide >= limits.min) & (wide < limits.max), values, 1)
            with np.errstate(over="ignore"):
                assert_agrees(sg.astype(sg.asarray(values), target), values.astype(target))


def test_types_within_a_kind_follow_numpy():
    for a, b in itertools.product(ALL_DTYPES, repeat=2):
        kinds = {a.kind, b.kind}
        if kinds <= set("fc") or (kinds <= set("biu") and np.result_type(a, b).kind != "f"):
            assert sg.result_type(a, b) == np.result_type(a, b)
            assert sg.can_cast(a, b) == np.can_cast(a, b)
    assert not any(sg.can_cast(*pair) for pair in [(sg.int32, sg.float32), (sg.float32, sg.int64)])


def test_mixed_kinds_and_defaults(backend):
    integers, halves = sg.asarray(np.int64([1, 2])), sg.asarray(np.float16([1, 2]))
    assert [sg.asarray(x).dtype for x in (True, 1, 1.0, 1j, [], np.ones(1))] == [
        sg.bool, sg.int32, sg.float32, sg.complex64, sg.float32, sg.float32,
    ]  # fmt: skip
    assert (integers * halves).dtype == (halves * 2.5).dtype == sg.result_type(halves, 1) == sg.float16
    assert {x.dtype for x in (integers / 2, integers + 0.5, integers.mean(), sg.sqrt(integers))} == {sg.float32}
    assert [sg.ones(2, dtype=d).sum().dtype for d in (sg.bool, sg.int8, sg.uint8)] == [sg.int32, sg.int32, sg.uint32]
    assert (np.float32(2) * halves).dtype == (np.ones(2) + halves).dtype == sg.float32


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_questions_about_types(dtype):
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating", "numeric"]
    for kind in (*kinds, sg.int32, ("bool", sg.float32)):
        assert sg.isdtype(dtype, kind) == np.isdtype(dtype, kind)
    if dtype.kind != "b":
        name = "finfo" if dtype.kind in "fc" else "iinfo"
        for field, value in getattr(sg, name)(dtype)._asdict().items():
            assert value == getattr(getattr(np, name)(dtype), field)
            assert field == "dtype" or type(value) in (int, float)
