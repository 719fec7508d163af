"""`x.at[...]` and dynamic slices give JAX's results, by the kernels that copy and by those that work in place."""

import contextlib

import numpy as np
import pytest

import shadergrad as sg
from tests.differential.updates import reusing_any_size
from tests.support import assert_close, assert_same, counting, kernels_run, small_integers

X = np.arange(4 * 6 * 9, dtype=np.float32).reshape(4, 6, 9)
UFUNCS = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}
DTYPES = ["bool", "int8", "uint8", "int32", "uint32", "int64", "float16", "bfloat16", "float32"]


@pytest.fixture(params=["copying", "in place"])
def either_way(request, backend):
    if request.param == "in place" and backend == "opengl-fragment":
        pytest.skip("the fragment stage always copies")
    with reusing_any_size() if request.param == "in place" else contextlib.nullcontext():
        yield


def updated(x, key, method, values):
    x = x.copy()
    if method == "set":
        x[key] = values
    else:
        UFUNCS[method].at(x, key, values)
    return x


def box(shape, starts, sizes):
    starts = (max(0, min(a + n * (a < 0), n - size)) for a, n, size in zip(starts, shape, sizes, strict=True))
    return tuple(slice(a, a + size) for a, size in zip(starts, sizes, strict=True))


@pytest.mark.gpu
def test_dynamic_slices_wrap_and_clamp_their_starts(either_way):
    x, sizes = sg.asarray(X), (2, 6, 3)
    update = -X[:2, :, :3] - 1
    both = lambda x, starts: (sg.dynamic_slice(x, starts, sizes), sg.dynamic_update_slice(x, update, starts))  # noqa: E731
    jitted = sg.jit(both)
    for starts in [(1, 0, 4), (3, 5, 7), (-1, -2, -5), (-9, 0, 99)]:
        a, b, c = starts
        as_tensors = [
            sg.asarray(starts),
            (sg.asarray(a), b, c),
            (sg.asarray(a, dtype=sg.int8), b, sg.asarray(np.int64(c))),
        ]
        results = [both(x, form) for form in [starts, np.array(starts), *as_tensors]] + [jitted(x, as_tensors[0])]
        for sliced, changed in results:
            assert_same(sliced, X[box(X.shape, starts, sizes)])
            assert_same(changed, updated(X, box(X.shape, starts, sizes), "set", update))
    assert_same(x, X)


def test_dynamic_slices_at_the_edges(backend):
    x, far = sg.arange(5), sg.asarray(np.int64(1 << 40))
    assert sg.dynamic_slice(x, [far], [2]).tolist() == [3, 4] and sg.dynamic_slice(x, [-far], [2]).tolist() == [0, 1]
    assert sg.dynamic_slice(x, [sg.asarray(np.uint32(4_000_000_000))], [1]).tolist() == [4]
    assert sg.dynamic_slice(x, [far], [0]).shape == (0,) and sg.dynamic_slice(3.0, (), ()).item() == 3
    assert sg.dynamic_update_slice(x, x[:0], [far]).tolist() == [0, 1, 2, 3, 4]
    assert sg.dynamic_update_slice(x, [7.0, 8.0], [1 << 70]).tolist() == [0, 1, 2, 7, 8]
    whole = sg.dynamic_update_slice(x * 0, x, [far])
    whole += 1
    assert x.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: sg.dynamic_slice(x, (0, 0), (1, 4)), ValueError, r"shape \(1, 4\) doesn't fit"),
        (lambda x: sg.dynamic_slice(x, (0,), (1, 1)), ValueError, "2 starts"),
        (lambda x: sg.dynamic_slice(x, 0, (1, 1)), ValueError, "2 starts"),
        (lambda x: sg.dynamic_slice(x, (0, 0), (1, -1)), ValueError, "negative"),
        (lambda x: sg.dynamic_slice(x, (0, 1.0), (1, 1)), TypeError, "not 1.0"),
        (lambda x: sg.dynamic_slice(x, x[0, :2], (1, 1)), TypeError, "not float32"),
        (lambda x: sg.dynamic_update_slice(x, x[0], (0, 0)), ValueError, "doesn't fit"),
        (lambda x: x.at[0].set(1, mode="wrap"), ValueError, "mode must be"),
        (lambda x: x.at[0, 0, 0].set(1), IndexError, "too many"),
        (lambda x: x.at[0].add(x[:, :2]), ValueError, "don't broadcast"),
        (lambda x: x.astype(int).at[0].multiply(0.5), TypeError, "floats don't fit"),
        (lambda x: list(x.at), TypeError, "not iterable"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with sg.options(device="cpu"), pytest.raises(error, match=message):
        call(sg.zeros((2, 3)))


KEYS = [
    np.s_[1],
    np.s_[::-2, 1:4, None, 7:0:-3],
    np.s_[[3, 0, 3]],
    np.s_[..., [8]],
    np.s_[[1, 1], :, [2, 2]],
    np.s_[2, ::2, np.array(4)],
    np.s_[1:, [[5], [0]], [1, -1]],
    np.s_[::-1, [4], 2:5],
    np.s_[1, None, [4]],
    X[..., 0] % 4 == 0,
]


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["set", "add"])
def test_every_kind_of_key(either_way, method):
    x = sg.asarray(np.tile(X, (1, 4, 1)))
    for key in KEYS[:-1]:
        values = small_integers(np.random.default_rng(0), x.numpy()[key].shape)
        assert_same(getattr(x.at[key], method)(values), updated(x.numpy(), key, method, values))
        assert_same(x.at[key].get(), x.numpy()[key])
    by_mask = sg.jit(lambda x, mask: getattr(x.at[mask], method)(2.0))
    assert_same(by_mask(X, KEYS[-1]), updated(X, KEYS[-1], method, 2.0))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_at_every_place_in_a_word(either_way, dtype):
    rng, dtype = np.random.default_rng(0), getattr(sg, dtype)
    plain = bool if dtype == sg.bool else np.uint8
    x, rows = small_integers(rng, (3, 45, 3), plain).astype(dtype), np.int32([7, 44, 8, 7, 0])
    tensor, results = sg.asarray(x), []
    for key in [np.s_[1, 3:6, 1:], np.s_[2, 40::2], np.s_[:, rows]]:
        values = small_integers(rng, x[key].shape, plain).astype(dtype)
        for method in ["set", "add"] if key[1] is rows else ["set"]:
            results.append((tensor := getattr(tensor.at[key], method)(values), x := updated(x, key, method, values)))
    for actual, expected in results[::-1]:
        assert actual.dtype == dtype and actual.numpy().tobytes() == expected.tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["multiply", "min", "max"])
def test_equal_indices_are_all_applied(either_way, method):
    x, rows, values = X.reshape(36, 6) % 5, [3, 9, 3, -33], small_integers(np.random.default_rng(1), (4, 6))
    assert_same(getattr(sg.asarray(x).at[rows], method)(values), updated(x, rows, method, values))
    assert_same(getattr(sg.asarray(x).at[2:6], method)(values), updated(x, np.s_[2:6], method, values))


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "method"), [("float32", "set"), ("float32", "add"), ("uint8", "add")])
def test_many_indices_into_a_long_axis(backend, dtype, method):
    rng = np.random.default_rng(0)
    x, rows = small_integers(rng, (2, 70_001, 3), dtype), rng.integers(-900, 900, 1500) * 80
    values, is_kept = small_integers(rng, (2, 1500, 3), dtype), abs(rows) <= 70_000
    before = sg.asarray(x)
    result, kernels = kernels_run(getattr(before.at[:, rows], method), values)
    assert_same(result, updated(x, np.s_[:, rows[is_kept]], method, values[:, is_kept]))
    assert_same(before, x)
    assert ("put" in kernels) == (backend != "opengl-fragment") and not is_kept.all()


def test_indices_out_of_range(either_way):
    x, rows = sg.arange(5.0), sg.asarray([1, 9, -2, -6])
    assert x.at[rows].get().tolist() == [1, 4, 3, 0]
    assert x.at[rows].get(mode="fill", fill_value=-1).tolist() == [1, -1, 3, -1]
    assert x.at[rows].set(rows).tolist() == sg.jit(lambda rows: x.at[rows].set(rows))(rows).tolist() == [0, 1, 2, -2, 4]
    assert x.at[rows].add(10, mode="clip").tolist() == [10, 11, 2, 13, 14]
    assert x.at[7].set(9).tolist() == x.at[-(1 << 70)].add(9).tolist() == x.at[7:].add(9).tolist() == x.tolist()
    assert x.at[7].get().item() == 4 and x.at[-7].set(9, mode="clip")[0].item() == 9
    assert np.isnan(x.at[5].get(mode="drop").item()) and x.astype(int).at[5].get(mode="fill").item() == -(2**31)
    # Column 9 of row 0 mustn't become column 0 of row 1.
    big = sg.zeros((20, 9, 2))
    assert big.at[[0, 1, 20], [9, 2, 2]].set(1).sum().item() == 2 and big.at[0, 9].set(1).sum().item() == 0
    assert big.at[[0, 1], :, [2, 1]].set(1).sum().item() == 9
    assert_same(big.at[:1, [0, 9]].get(mode="fill"), np.float32([[[0, 0], [np.nan, np.nan]]]))


def test_gradients_match_pytorch(either_way):
    torch = pytest.importorskip("torch")
    rng, rows = np.random.default_rng(0), [2, 0, 2]
    x, v, w = (rng.normal(size=shape).astype(np.float32) for shape in [(16, 5), (3, 5), (16, 5)])

    def loss(x, v, start):
        y = sg.dynamic_update_slice(x, v[:, :2] * sg.dynamic_slice(x, (start, 9), (3, 2)), (start + 1, 1))
        y = y.at[[*rows, 99]].add(sg.concat([v, v[:1]])).at[::-7].multiply(v).at[rows].max(v * 3)
        return (y.at[9].set(y.at[99].get()) * w).sum()

    tx, tv = (torch.tensor(a, requires_grad=True) for a in (x, v))
    y = tx.clone()
    y[5:8, 1:3] = tv[:, :2] * tx[4:7, 3:]
    y = y.index_add(0, torch.tensor(rows), tv)
    y = y.index_copy(0, torch.tensor([15, 8, 1]), y[[15, 8, 1]] * tv)
    y = y.scatter_reduce(0, torch.tensor(rows)[:, None].expand(3, 5), tv * 3, "amax")
    (y.index_copy(0, torch.tensor([9]), y[15:]) * torch.tensor(w)).sum().backward()
    of_x, of_v = sg.jit(sg.grad(loss, (0, 1)))(x, v, sg.asarray(4))
    assert_close(of_x, tx.grad)
    assert_close(of_v, tv.grad)


def test_a_computed_start_is_never_downloaded(gpu_backend):
    x, start = sg.zeros((5, 3)), sg.argmax(sg.asarray([0, 2, 1]))
    with counting() as change:
        row = sg.dynamic_slice(
            sg.dynamic_update_slice(x, sg.ones((1, 3)), (start, 0)).at[start].add(1), (start, 0), (1, 3)
        )
    assert change.downloads == 0 and row.tolist() == [[2, 2, 2]]
