"""Attention's gradient without stored scores, against PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from shadergrad.core.options import current_options
from shadergrad.shaders.kernels.tuned.attention import tiled
from tests.shaders.kernels.test_cached_attention import TOLERANCES, as_torch, operands, reference
from tests.support import (
    BACKENDS,
    COMPUTE_BACKENDS,
    assert_close,
    assert_same,
    has_matrices,
    kernels_run,
    limits,
    only_on,
)

pytestmark = pytest.mark.gpu


def heads(queries, keys, key_width, value_width, key_heads=4):
    rng = np.random.default_rng([queries, keys])
    shapes = [(4, queries, key_width), (key_heads, keys, key_width), (key_heads, keys, value_width)]
    return [rng.standard_normal((2, *shape), np.float32) for shape in shapes]


def check(ours, theirs, arrays, tolerance=1e-5):
    """Whether both kernels ran, once each."""
    tensors = as_torch(*arrays)
    expected = theirs(*tensors)
    g = np.random.default_rng(0).standard_normal(expected.shape).astype(arrays[0].dtype)
    expected.backward(torch.tensor(g.astype(np.float64)))
    gradients, names = kernels_run(sg.grad(lambda arrays: (ours(*arrays) * g).sum()), arrays)
    for gradient, array, tensor in zip(gradients, arrays, tensors, strict=True):
        assert gradient.dtype == array.dtype
        assert_close(gradient.numpy().astype(np.float32), tensor.grad, tolerance)
    suffix = "_cooperative" * has_matrices(current_options().autocast or arrays[0].dtype)
    launches = [name for name in names if "_gradient" in name]
    return launches == [f"attention_{side}_gradient{suffix}" for side in ("query", "key")]


def check_plain(arrays, mask=None, tolerance=1e-5, **options):
    return check(
        lambda *qkv: sg.nn.scaled_dot_product_attention(*qkv, mask, **options),
        lambda *qkv: F.scaled_dot_product_attention(*qkv, None if mask is None else torch.tensor(mask), **options),
        *(arrays, tolerance),
    )


def has_kernels(bindings):
    return limits().stage == "compute" and limits().bindings >= bindings


@pytest.mark.costly
@only_on("cpu", "webgpu", slow=BACKENDS)
def test_causal_with_shared_heads(backend):
    for queries, keys in [(70, 70), (33, 90), (75, 20)]:
        assert check_plain(heads(queries, keys, 16, 16, 2), is_causal=True, enable_gqa=True) == has_kernels(6)


@pytest.mark.slow
@pytest.mark.parametrize(("key_width", "value_width"), [(4, 4), (12, 36)])
@only_on("webgpu")
def test_masks_and_other_widths(backend, key_width, value_width):
    mask = np.random.default_rng(1).random((2, 1, 41, 67)) < 0.6
    mask[0, 0, 3] = mask[1, :, :, :40] = False
    assert check_plain(heads(41, 67, key_width, value_width), mask) == has_kernels(7)


@pytest.mark.slow
@only_on("vulkan")
def test_the_largest_tiles(backend, monkeypatch):
    monkeypatch.setattr(tiled, "_ENOUGH_GROUPS", 1)
    fits = limits().shared_bytes >= 20 * 1024
    assert check_plain(heads(150, 131, 64, 64), is_causal=True) == (has_kernels(6) and fits)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "dtype"), [("webgpu", "bfloat16"), ("vulkan", "float16")], indirect=["backend"])
def test_positions_and_a_window(backend, dtype):
    positions = np.int32([45, -3])
    assert has_kernels(7) == check(
        lambda *qkv: sg.nn.cached_attention(*qkv, positions, window=40),
        lambda *qkv: reference(*qkv, positions, 40),
        operands(positions, 2, 1, 90, 170, 16, 40, getattr(sg, dtype)),
        TOLERANCES[dtype],
    )


def check_autocast(half, key_width, value_width, masked):
    arrays = [x.astype(getattr(sg, half)).astype(np.float32) for x in heads(70, 101, key_width, value_width)]
    mask = np.random.default_rng(1).random((2, 1, 70, 101)) < 0.6 if masked else None
    with sg.options(autocast=half):
        assert check_plain(arrays, mask, TOLERANCES[half], is_causal=not masked) == has_kernels(6 + masked)


@pytest.mark.slow
@only_on("cpu", "webgpu")
def test_under_autocast(backend):
    check_autocast("bfloat16", 16, 16, masked=False)


@pytest.mark.parametrize(
    ("half", "key_width", "value_width", "masked"),
    [("float16", 16, 16, False), ("float16", 12, 20, True), ("bfloat16", 64, 64, False)],
)
@only_on("vulkan")
def test_on_matrix_hardware(backend, half, key_width, value_width, masked):
    if not has_matrices(half):
        pytest.skip(f"no cooperative matrices of {half}")
    check_autocast(half, key_width, value_width, masked)


@only_on("cpu", slow=["webgpu"])
def test_a_mask_has_a_gradient_too(backend):
    arrays = [*heads(5, 6, 3, 3), np.random.default_rng(2).standard_normal((4, 1, 6), np.float32)]
    check(sg.nn.scaled_dot_product_attention, F.scaled_dot_product_attention, arrays)


@only_on("webgpu", slow=COMPUTE_BACKENDS)
def test_the_same_on_every_run(backend):
    arrays = heads(70, 70, 16, 16, 2)
    gradient = sg.grad(lambda qkv: sg.nn.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True).sum())
    for first, second in zip(gradient(arrays), gradient(arrays), strict=True):
        assert_same(first, second)
