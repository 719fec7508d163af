"""Attention over a cache, against PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from tests.support import BACKENDS, COMPUTE_BACKENDS, assert_close, has_matrices, kernels_run, limits, only_on

pytestmark = pytest.mark.gpu

TOLERANCES = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}


def visible(positions, queries, keys, window):
    ahead = np.reshape(positions, (-1, 1, 1, 1)) + np.arange(queries)[:, None] - np.arange(keys)
    return (ahead >= 0) & (ahead < (window or np.inf))


def operands(positions, heads, key_heads, queries, keys, width, window=None, dtype=np.float32):
    """With NaN in every row that no query sees."""
    rng, batch = np.random.default_rng([queries, keys, width]), len(positions)
    q = rng.standard_normal((batch, heads, queries, width), np.float32)
    k, v = rng.standard_normal((2, batch, key_heads, keys, width), np.float32)
    used = visible(positions, queries, keys, window).any(2)[..., None]
    return [x.astype(dtype) for x in (q, np.where(used, k, np.nan), np.where(used, v, np.nan))]


def as_torch(*arrays):
    return [torch.tensor(np.nan_to_num(x.astype(np.float64)), requires_grad=True) for x in arrays]


def reference(q, k, v, positions, window=None):
    mask = torch.tensor(visible(positions, q.shape[2], k.shape[2], window))
    return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


@pytest.mark.parametrize(("dtype", "window"), [("float32", None), ("float16", 5), ("bfloat16", None)])
@only_on("cpu", slow=BACKENDS)
def test_junk_past_the_filled_part(backend, dtype, window):
    positions = np.array([0, 9], np.int32)
    arrays = operands(positions, 4, 2, 3, 16, 6, window, getattr(sg, dtype))
    result = sg.nn.cached_attention(*arrays, positions, window=window)
    assert result.dtype == arrays[0].dtype
    assert_close(result.astype(sg.float32), reference(*as_torch(*arrays), positions, window), TOLERANCES[dtype])


@only_on("cpu", slow=BACKENDS)
def test_a_sliding_window_at_once_and_token_by_token(backend):
    values = sg.asarray(np.repeat(np.float32([1, 2, 4, 8, 16, 32]), 8).reshape(1, 1, 6, 8))
    zeros, expected = sg.zeros_like(values), [1, 1.5, 7 / 3, 14 / 3, 28 / 3, 56 / 3]
    assert_close(sg.nn.cached_attention(zeros, zeros, values, 0, window=3)[0, 0, :, 0], expected)
    step = sg.jit(lambda position: sg.nn.cached_attention(zeros[:, :, :1], zeros, values, position, window=3))
    assert_close([step(sg.asarray(position)).numpy()[0, 0, 0, 0] for position in range(6)], expected)


@only_on("cpu", slow=["webgpu"])
def test_gradients_ignore_junk(backend):
    arrays = operands([4], 2, 1, 3, 9, 6, window=4)
    gradients = sg.grad(lambda qkv: (sg.nn.cached_attention(*qkv, 4, window=4) ** 2).sum())(arrays)
    tensors = as_torch(*arrays)
    (reference(*tensors, [4], 4) ** 2).sum().backward()
    for gradient, tensor in zip(gradients, tensors, strict=True):
        assert_close(gradient, tensor.grad)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"position": 7}, ValueError, "2 queries at 7 aren't within 8 keys"),
        ({"position": -1}, ValueError, "aren't within"),
        ({"position": 1.0}, TypeError, "integer"),
        ({"position": np.zeros(3, np.int32)}, ValueError, "shape"),
        ({"window": 0}, ValueError, "at least 1"),
        ({"query": np.zeros((1, 3, 2, 4))}, ValueError, "can't share"),
        ({"query": np.zeros((4, 2, 4))}, ValueError, "don't align"),
    ],
)
def test_bad_arguments(changes, error, message):
    q, k, v = operands([0], 4, 2, 2, 8, 4)
    with sg.options(device="cpu"), pytest.raises(error, match=message):
        sg.nn.cached_attention(**{"query": q, "keys": k, "values": v, "position": 0, **changes})


def check(positions, heads, key_heads, queries, keys, width, window=None, dtype="float32"):
    """The names of the kernels that ran."""
    positions = np.array(positions, np.int32)
    arrays = operands(positions, heads, key_heads, queries, keys, width, window, getattr(sg, dtype))
    result, names = kernels_run(sg.nn.cached_attention, *arrays, positions, window=window)
    assert_close(result.numpy().astype(np.float32), reference(*as_torch(*arrays), positions, window), TOLERANCES[dtype])
    return names


def expect(names, *expected):
    """With four bindings there is none for the positions."""
    assert (names == list(expected)) == (limits().bindings >= 5)


@only_on("webgpu", "vulkan", slow=COMPUTE_BACKENDS)
def test_a_decode_step_is_one_launch(backend):
    for queries, positions in [(1, [0, 127]), (1, [128, 699]), (3, [30, 697]), (2, [-1, 705])]:
        expect(check(positions, 6, 2, queries, 700, 64, dtype="float16"), "attention_decode")


@only_on("webgpu", slow=COMPUTE_BACKENDS)
def test_a_long_cache_is_split(backend):
    for queries, positions in [(1, [0, 2499]), (5, [130, 1400])]:
        expect(check(positions, 3, 1, queries, 2500, 16, dtype="bfloat16"), "attention_decode", "attention_combine")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("width", "dtype", "keys", "window"),
    [
        (4, "float32", 40_000, None),
        (12, "float16", 300, 7),
        (80, "float16", 1500, 1100),
        (96, "float32", 3000, 100),
        (128, "bfloat16", 1100, None),
        (256, "float16", 200, None),
        (256, "float32", 1100, None),
    ],
)
@only_on("webgpu", "vulkan")
def test_decoding_heads_of_any_usual_width(backend, width, dtype, keys, window):
    names = check([keys - 2, keys // 3, keys + 200], 4, 1, 2, keys, width, window, dtype)
    assert ("attention_decode" in names) == (limits().bindings >= 5)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@only_on("vulkan", slow=COMPUTE_BACKENDS)
def test_a_prompt_needs_no_mask(backend, dtype):
    name = "attention_cooperative" if has_matrices(dtype) else "attention"
    for queries, positions, window in [(70, [0, 61], None), (100, [40, -50], 37), (33, [3, 400], 1)]:
        expect(check(positions, 4, 2, queries, 150, 32, window, dtype), name)


@pytest.mark.parametrize("queries", [1, 20])
@only_on(slow=["webgpu", "vulkan"])
def test_a_layer_reads_its_cache_in_place(backend, queries):
    heads, key_heads, width, position = 4, 2, 16, 7
    rng = np.random.default_rng(queries)
    projected = rng.standard_normal((queries, (heads + 2 * key_heads) * width), np.float32)
    cache = rng.standard_normal((1, 2 * key_heads, 64, width)).astype(np.float16)

    def layer(projected, cache, position):
        q = projected.reshape(1, queries, -1, width).transpose(0, 2, 1, 3)[:, :heads]
        y = sg.nn.cached_attention(q, cache[:, :key_heads], cache[:, key_heads:], position)
        return y.transpose(0, 2, 1, 3).reshape(queries, heads * width)

    result, names = kernels_run(sg.jit(layer), projected, cache, np.array(position, np.int32))
    expect(names, "attention_decode" if queries == 1 else "attention")
    q, cache = as_torch(projected.reshape(1, queries, -1, width).transpose(0, 2, 1, 3)[:, :heads], cache)
    expected = reference(q, cache[:, :key_heads], cache[:, key_heads:], [position])
    assert_close(result, expected.transpose(1, 2).reshape(queries, -1))
