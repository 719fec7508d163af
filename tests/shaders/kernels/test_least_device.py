"""Every backend under the least that Vulkan promises. `make test-limits` runs the whole `gpu` subset so, on Vulkan."""

from dataclasses import replace

import numpy as np
import pytest

import shadergrad as sg
from shadergrad import extend, nn
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive, like_first_input
from shadergrad.core.planning.kernels import registry
from shadergrad.core.runtime.device import Device
from shadergrad.shaders import dispatch
from shadergrad.shaders.shared_memory import shared_bytes_of
from tests.support import assert_close, assert_same, kernels_run, small_integers, using


@pytest.fixture
def least(compute_backend, scratch_registry, monkeypatch):
    """Also checks that each kernel declares at least the workgroup memory that its text has."""
    own_target, check_group = Device._target, dispatch._check_group

    def target(device, options):
        found = own_target(device, options)
        return found._replace(limits=replace(found.limits, threads=128, bindings=4, shared_bytes=16384))

    def check(shader, declared, target):
        assert declared is None or 0 < shared_bytes_of(shader) <= declared
        check_group(shader, declared, target)

    monkeypatch.setattr(Device, "_target", target)
    monkeypatch.setattr(dispatch, "_check_group", check)
    registry.replacements += 1  # no plan from before is used


def suppressed(corners, scores):
    return nn.non_max_suppression(corners, scores, iou_threshold=0.3, size=9)


WORKS = {
    "matmul_tiled": (lambda a, b, c, d: a @ b + c + d, (1 << 16, 4), (4, 32), (32,), (1 << 16, 1)),
    "vector_matrix": (sg.matmul, (1, 700), (700, 24)),
    "matrix_vector": (sg.matmul, (4099, 64), (64, 3)),
    "reduce_shared": (lambda x: x.sum(1), (3, 5000, 130)),
    "softmax": (lambda x: nn.softmax(x, -1), (3, 4500)),
    "standardize_backprop": (
        lambda x, g: sg.grad(lambda x: (nn.layer_norm(x, 4500) * g).sum())(x) + g,
        (3, 4500),
        (3, 4500),
    ),
    "standardize": (lambda x, w, b, y: nn.layer_norm(x, (4500,), w, b) + y, (3, 4500), (4500,), (4500,), (3, 1)),
    "transpose_shared": (lambda x: x.T, (517, 515)),
    "depthwise_nchw_shared": (nn.depthwise_conv2d, (1, 3, 40, 40), (3, 1, 3, 3)),
    "attention": (nn.scaled_dot_product_attention, (2, 9, 8), (2, 40, 8), (2, 40, 8)),
    "concat": (lambda *parts: sg.concat(parts), *[(5,)] * 9),
    "suppress_block": (suppressed, (150, 4), (150,)),
}


@pytest.mark.parametrize("kernel", WORKS)
def test_a_kernel_fits(least, kernel):
    function, *shapes = WORKS[kernel]
    rng = np.random.default_rng(0)
    inputs = [small_integers(rng, shape) for shape in shapes]
    with using("cpu"):
        expected = function(*map(sg.asarray, inputs))
    jitted = sg.jit(function)
    result, names = kernels_run(jitted, *inputs)
    assert kernel in names
    assert all(launch.program.threads <= 128 for launch in jitted._traced(tuple(inputs), {}).plan.launches)
    for ours, theirs in zip(sg.tree_leaves(result), sg.tree_leaves(expected), strict=True):
        assert_close(ours, theirs)


def test_a_custom_operation_has_more_inputs_than_there_are_bindings(least):
    text = """fn value(i: i32) -> f32 {
        return select(a_at(i), b_at(i + 1), c_at(i)) + f32(d_at(i) >> 31u) + f32(e_at(i)) + f32(f_at(0).y);
    }"""
    a, b, c = np.float32([1, 2, 3]), np.float16([10, 20, 30]), np.array([False, True, True])
    d, e, f = np.uint32([1 << 31, 0, 0]), np.int8([-1, -2, -3]), sg.asarray([100 << 32], dtype=sg.int64)
    assert_same(extend.custom_op("many", list("abcdef"), wgsl=text)(a, b, c, d, e, f), np.float32([101, 128, 97]))


@pytest.mark.parametrize(("threads", "length", "message"), [(256, 4, "256 threads"), (64, 4097, "16,388 bytes")])
def test_a_group_that_does_not_fit_is_refused(least, threads, length, message):
    text = f"""var<workgroup> kept: array<f32, {length}>;
fn work(group: i32, thread: i32) {{ kept[0] = x_at(0); store(0, kept[0]); }}"""

    @dispatch.gpu_kernel(primitive := Primitive("too_large", like_first_input))
    def lower(call, x):
        return dispatch.dispatch(call, text, {"x": x}, {}, unit="group", count=1, threads=threads)

    with pytest.raises(sg.BackendError, match=message):
        apply(primitive, None, sg.ones(1))


def test_a_kernel_hands_an_epilogue_with_operands_to_its_last_launch(compute_backend):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (2, 4, 6, 6)), small_integers(rng, (4, 4, 3, 3))
    step = sg.jit(lambda x, w, scale: sg.grad(lambda w: nn.conv2d(x, w).sum())(w) * scale)
    assert_same(step(x, w, np.float32([2])), 2 * sg.grad(lambda w: nn.conv2d(x, w).sum())(sg.asarray(w)))
