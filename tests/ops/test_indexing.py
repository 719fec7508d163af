import math

import numpy as np
import pytest
from hypothesis import strategies as st

import shadergrad as sg
from tests.ops.indexing_strategies import examples, index_arrays, xps
from tests.support import assert_same, counting

SHAPES = xps.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)


def numbered(shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


@st.composite
def array_keys(draw, shape):
    """Integer arrays that broadcast, masks, lists, ints, slices, new axes and an ellipsis, in any order."""
    key, axis, picks, has_ellipsis = [], 0, draw(st.integers(1, 3)), False
    while axis < len(shape) and (not key or draw(st.integers(0, 5))):
        kind = draw(st.sampled_from(["array", "array", "list", "mask", "int", "slice", "slice", "new", "ellipsis"]))
        size, used = shape[axis], 1
        if kind == "slice":
            key.append(draw(st.slices(size)))
        elif kind == "int":
            key.append(draw(st.integers(-size, size - 1)))
        elif kind == "mask":
            used = draw(st.integers(0, min(2, len(shape) - axis)))
            mask = np.zeros(shape[axis : axis + used], bool)
            mask.flat[draw(st.permutations(range(mask.size)))[: picks if mask.size >= picks else 1]] = True
            key.append(mask)
        elif kind in ("array", "list"):
            array = draw(index_arrays(size, draw(st.sampled_from([(), (picks,), (2, 1)]))))
            key.append(array.tolist() if kind == "list" else array)
        elif kind == "new" or has_ellipsis:
            key.append(None)
            used = 0
        else:
            key.append(...)
            used, has_ellipsis = draw(st.integers(0, len(shape) - axis)), True
        axis += used
    return (*key, *[slice(None)] * (len(shape) - axis) * has_ellipsis)


def check_read_and_write(x, key, data):
    tensor_key = key
    if isinstance(key, tuple) and data.draw(st.booleans()):
        tensor_key = tuple(sg.asarray(item) if isinstance(item, np.ndarray) else item for item in key)
    tensor = sg.asarray(x)
    assert_same(tensor[tensor_key], x[key])
    shape = x[key].shape
    values = -1 - numbered(data.draw(st.sampled_from([shape, shape, (), shape[1:], (1,) * len(shape)])))
    original, expected = tensor.copy(), x.copy()
    tensor[tensor_key] = expected[key] = values
    assert_same(tensor, expected)
    assert_same(original, x)


@examples(40)
def test_basic_keys(backend, data):
    x = numbered(data.draw(SHAPES))
    check_read_and_write(x, data.draw(xps.indices(x.shape, allow_newaxis=True)), data)


@examples(50)
def test_array_keys(backend, data):
    x = numbered(data.draw(xps.array_shapes(min_dims=1, max_dims=4, min_side=1, max_side=4)))
    check_read_and_write(x, data.draw(array_keys(x.shape)), data)


@examples(600)
def test_many_array_keys_on_the_cpu(data):
    x = numbered(data.draw(xps.array_shapes(min_dims=2, max_dims=5, min_side=1, max_side=4)))
    with sg.options(device="cpu"):
        check_read_and_write(x, data.draw(array_keys(x.shape)), data)


@pytest.mark.parametrize(
    "key",
    [True, False, np.True_, [], ([], []), (..., False), np.zeros((2, 3), bool), (1, slice(None), [0, 3]), np.int64(1),
     (slice(None), [0], ..., [1]), (np.uint8([1]), np.int8([-1]), np.int64([3])), range(2), [True, False], ((0, 1), 2)],
    ids=str,
)  # fmt: skip
def test_unusual_keys(backend, key):
    x, tensor = numbered((2, 3, 4)), sg.asarray(numbered((2, 3, 4)))
    assert_same(tensor[key], x[key])
    tensor[key] = x[key] = -1
    assert_same(tensor, x)


def test_assignment_casts_and_keeps_the_type(backend):
    x = sg.zeros(4, dtype=sg.int32)
    x[0], x[[1]], x[2:] = 2.7, np.array([-1.5]), [[True, False]]
    x[[3, 3]] += 5
    assert_same(x, np.array([2, -1, 1, 5], np.int32))


def test_a_tensor_serves_as_an_index_without_a_download(gpu_backend):
    x = sg.asarray(numbered((3, 4)))
    row = sg.argmax(x[:, 0])
    with counting() as change:
        picked = x[row, 1:]
        x[row] = 0
    assert change.downloads == 0
    assert (picked.tolist(), x.numpy().sum()) == ([9, 10, 11], 28)


def test_masks_and_indices_under_jit(backend):
    def function(x, indices, fill):
        x = x.copy()
        x[x < 3] = fill
        x[x[:, 0] > 7, 1:] = sg.asarray([7.0, 8.0, 9.0])
        x[indices, indices] += 100
        return x[np.array([True, False, True])], x[indices[0]]

    jitted = sg.jit(function)
    for shift, indices in ((0, [0, 2]), (2, [1, -1])):
        x = numbered((3, 4)) - shift
        for actual, expected in zip(jitted(x, np.array(indices), -1.0), function(x, indices, -1.0), strict=True):
            assert_same(actual, expected)


def assign(x, key):
    x = x.copy()
    x[key] = 0
    return x


USES = {
    "take": sg.take,
    "take_along_axis": sg.take_along_axis,
    "scatter_add": lambda x, indices: sg.scatter_add(x, indices, 1),
    "index": lambda x, indices: x[indices],
    "two indices": lambda x, indices: x[None][np.array([0]), indices],
    "assignment": assign,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_bad_indices_from_the_host_raise(either_placement, use):
    x, jitted = sg.asarray([10, 20, 30]), sg.jit(use)
    assert_same(jitted(x, np.int32([-3, 2])), use(x, np.int32([-3, 2])))
    for bad in (np.int32([-1, 3]), sg.asarray([-4, 0])):
        for call in (use, jitted, lambda x, indices: sg.jit(lambda x: use(x, indices))(x)):
            with pytest.raises(IndexError, match="out of range"):
                call(x, bad)


@pytest.mark.gpu
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_computed_indices_are_clamped(backend, use):
    x = sg.asarray([10, 20, 30])
    assert_same(sg.jit(lambda x, i: use(x, i * 2))(x, np.int32([2**30 - 1, -(2**30)])), use(x, np.int32([2, 0])))


@pytest.mark.parametrize(
    "key",
    [2, (0, -4), (0, 0, 0), (..., 0, 0, 0), (..., ...), ([0], ..., ...), 1.0, "a", [0.5], np.ones(3, bool), [2**70],
     ([0, 1], [0, 1, 2]), ([0], 3), ([0], 0, 0), np.float32(1)],
    ids=str,
)  # fmt: skip
def test_bad_keys(key):
    x = sg.ones((2, 3), device="cpu")
    with pytest.raises(IndexError, match=r"^index: "):
        x[key]
    with pytest.raises(IndexError, match=r"^index: "):
        x[key] = 0


@pytest.mark.parametrize("key", [0, slice(None), [0, 1], np.array([True, False])], ids=str)
def test_values_that_do_not_fit_change_nothing(key):
    x = sg.ones((2, 3), device="cpu")
    with pytest.raises(ValueError, match=r"^assignment: values of shape \(2,\)"):
        x[key] = [5, 6]
    assert x.numpy().sum() == 6


def test_bad_slices():
    x = sg.ones(3, device="cpu")
    with pytest.raises(ValueError, match=r"^index: slice step"):
        x[::0]
    with pytest.raises(TypeError, match=r"^index: slice indices"):
        x[1.5:]
