"""Reductions, matrix products and einsum against NumPy."""

import warnings

import numpy as np
import pytest
from hypothesis import strategies as st

import shadergrad as sg
from tests.ops.strategies import GPU_DTYPES, axes_of, seeded, shapes, tensors, xps
from tests.support import assert_close, assert_same, counting, small_integers

dtypes = st.sampled_from([sg.float32, *GPU_DTYPES])
product_dtypes = st.sampled_from([sg.float32, sg.float32, sg.int32, sg.int64, sg.float16, sg.int8])


@pytest.mark.costly
@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "any", "all", "count_nonzero", "argmax", "argmin"])
def test_exact_reductions(backend, name):
    @seeded(20)
    def _(draw):
        dtype, accumulates = draw(dtypes), name in ("sum", "prod")
        shape = draw(shapes(max_side=2 if name == "prod" else 5, min_side=int("m" in name and name != "sum")))
        x = draw(tensors(dtype, shape, small=accumulates and dtype.kind == "f"))
        axis = draw(axes_of(x.ndim).filter(lambda axis: "arg" not in name or type(axis) is not tuple))
        settings = {"axis": axis, "keepdims": draw(st.booleans())}
        expected = np.asarray(getattr(np, name)(x.numpy(), **settings))
        if accumulates and dtype.kind != "f" and dtype.itemsize < 8:
            expected = expected.astype(np.uint32 if dtype.kind == "u" else np.int32)
        elif name in ("count_nonzero", "argmax", "argmin"):
            expected = expected.astype(np.int32)
        assert_same(getattr(sg, name)(x, **settings), expected)


@pytest.mark.parametrize("name", ["mean", "var", "std"])
def test_statistics(backend, name):
    @seeded(20)
    def _(draw):
        x = draw(tensors(draw(st.sampled_from([sg.float32, sg.int32])), shapes(1, min_side=2) | shapes(), small=True))
        settings = {"axis": draw(axes_of(x.ndim)), "keepdims": draw(st.booleans())}
        if name != "mean":
            settings["correction"] = draw(st.sampled_from([0, 0.5, 1]))
        with warnings.catch_warnings(action="ignore"):
            expected = np.float32(getattr(np, name)(x.numpy().astype(float), **settings))
        np.testing.assert_allclose(getattr(sg, name)(x, **settings), expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.costly
def test_matmul_and_vecdot(backend):
    @seeded(25)
    def _(draw):
        dtype, (m, k, n) = draw(product_dtypes), draw(shapes(3, 3, min_side=1) | shapes(3, 3))
        left, right = draw(xps.mutually_broadcastable_shapes(2, max_dims=2, max_side=3)).input_shapes
        a = draw(tensors(dtype, st.sampled_from([(*left, m, k), (k,)]), small=True))
        b = draw(tensors(dtype, st.sampled_from([(*right, k, n), (k,)]), small=True))
        assert_same(a @ b, a.numpy() @ b.numpy())
        a, b = (draw(tensors(dtype, (*batch, k, m), small=True)) for batch in (left, right))
        axis = draw(st.sampled_from([-1, -2]))
        assert_same(sg.vecdot(a, b, axis=axis), np.vecdot(a.numpy(), b.numpy(), axis=axis))


def test_tensordot(backend):
    @seeded(25)
    def _(draw):
        dtype, shared = draw(product_dtypes), draw(shapes(max_dims=2, min_side=1, max_side=3))
        a = draw(tensors(dtype, draw(shapes(max_dims=2, max_side=3, min_side=1)) + shared, small=True))
        b = draw(tensors(dtype, shared + draw(shapes(max_dims=2, max_side=3)), small=True))
        assert_same(sg.tensordot(a, b, axes=len(shared)), np.tensordot(a, b, len(shared)))
        axes = (tuple(range(len(shared))), tuple(reversed(range(len(shared)))))
        assert_same(sg.tensordot(a.T, b, axes=axes), np.tensordot(a.T, b, axes))


def test_drawn_einsums(backend):
    @seeded(40)
    def _(draw):
        sizes, dtype = dict(zip("ijkl", draw(shapes(4, 4, min_side=1, max_side=3)), strict=True)), draw(product_dtypes)
        terms = draw(st.lists(st.text("ijkl", max_size=3), min_size=1, max_size=3))
        output = draw(st.permutations(sorted(set("".join(terms)))))[: draw(st.integers(0, 3))]
        equation = ",".join(terms) + draw(st.sampled_from(["->" + "".join(output), ""]))
        operands = [draw(tensors(dtype, tuple(sizes[label] for label in term), small=True)) for term in terms]
        assert_same(sg.einsum(equation, *operands), np.einsum(equation, *map(np.asarray, operands)))


@pytest.mark.parametrize(
    ("equation", "operand_shapes"),
    [
        ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...i->...", [(3, 2, 3)]),
        ("iji,Aj", [(3, 2, 3), (4, 2)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("ij,jk->ik", [(2, 0), (0, 4)]),
        ("ii->i", [(0, 0)]),
    ],
)
def test_einsum_forms(backend, equation, operand_shapes):
    operands = [small_integers(np.random.default_rng(1), shape) for shape in operand_shapes]
    assert_same(sg.einsum(equation, *operands), np.einsum(equation, *operands))


def test_einsum_contracts_the_shrinking_pair_first(gpu_backend):
    vector = sg.ones(100_000)  # the outer product of the first two would not fit any device
    with counting() as counts:
        assert_close(sg.einsum("i,j,j->i", vector, vector, vector), np.full(100_000, 1e5))
    assert counts.fallbacks == 0
