"""Shader text that one driver happens to accept, and indices that happen to do no harm."""

import operator
import re
from functools import partial

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.backends.webgpu import compiler
from shadergrad.core.dtypes import kind_of
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive, like_first_input
from shadergrad.ops.scalar_calls import call_scalar
from shadergrad.primitives.scalars import SCALARS
from shadergrad.shaders.dispatch import dispatch, gpu_kernel
from shadergrad.shaders.glsl import glsl_source
from shadergrad.shaders.kernels.tuned import gemm
from shadergrad.shaders.wgsl import wgsl_source
from tests.glslang import glsl_errors
from tests.shaders.kernels.cases import run_with_tile
from tests.support import assert_close, forget_programs, small_integers, using
from tests.tint import wgsl_errors

F = sg.nn
TUNED_SOURCE = "".join(path.read_text() for path in gemm.HERE.glob("*.py"))
DTYPES = ["bool", "int8", "uint8", "int32", "uint32", "int64", "float16", "bfloat16", "float32"]


def gradient(function):
    return lambda *args: sg.grad(lambda args: sg.square(function(*args)).sum())(args)


def attention_by_heads(queries, keys, mask):
    queries, keys = (x.transpose(0, 2, 1, 3) for x in (queries, keys))
    return F.scaled_dot_product_attention(queries, keys, keys, mask).transpose(0, 2, 1, 3)


# A function, and the shapes of its operands. The sizes leave every tile ragged.
NETWORK_CALLS = [
    (sg.matmul, (67, 35), (35, 131)),
    (sg.matmul, (3, 68, 36), (36, 132)),
    (sg.matmul, (5, 4500), (4500, 7)),
    (sg.matmul, (2, 1, 601), (2, 601, 44)),
    (sg.matmul, (4099, 68), (68, 1)),
    (sg.matmul, (4099, 132), (132, 3)),
    (sg.matmul, (4097, 64), (64, 2)),
    (sg.matmul, (4101, 64), (64, 4)),
    (gradient(partial(F.depthwise_conv2d, padding=1, stride=2, layout="NHWC")), (1, 7, 9, 8), (8, 1, 3, 3)),
    (sg.jit(attention_by_heads), (2, 37, 3, 12), (2, 35, 3, 12), (2, 1, 1, 35)),
    (partial(F.conv2d, padding=1, stride=2), (2, 5, 19, 21), (35, 5, 3, 3)),
    (partial(F.conv2d, padding=2, dilation=2, layout="NHWC"), (2, 13, 11, 8), (36, 8, 3, 3)),
    (partial(F.conv2d, padding=1, stride=2, groups=3, layout="NHWC"), (2, 7, 11, 12), (24, 4, 3, 3)),
    (partial(F.depthwise_conv2d, padding=1), (2, 3, 37, 36), (3, 1, 3, 3)),
    (partial(F.depthwise_conv2d, padding=2), (2, 3, 37, 35), (3, 1, 5, 5)),
    (partial(F.depthwise_conv2d, padding=1, stride=2, layout="NHWC"), (2, 13, 11, 8), (8, 1, 3, 3)),
    (partial(F.conv_transpose2d, stride=2, padding=1, layout="NHWC"), (1, 7, 5, 12), (12, 20, 4, 4)),
    (partial(F.conv_transpose2d, stride=2, padding=1), (1, 5, 7, 9), (5, 3, 3, 3)),
    (gradient(partial(F.conv2d, padding=1)), (2, 9, 11, 13), (17, 9, 3, 3)),
    (partial(F.max_pool2d, kernel_size=3, stride=2, padding=1, layout="NHWC"), (1, 9, 11, 8)),
    (gradient(partial(F.max_pool2d, kernel_size=2)), (1, 3, 7, 9)),
    (gradient(partial(F.avg_pool2d, kernel_size=3)), (1, 3, 7, 9)),
    (lambda x: F.resize(x, (9, 11)), (1, 2, 5, 7)),
    (F.softmax, (37, 301)),
    (lambda x: F.layer_norm(x, (132,)), (37, 132)),
    (lambda x: [x.sum(), x.max(axis=0), x.sum(axis=1)], (301, 515)),
    (sg.matrix_transpose, (5, 233, 231)),
]


def packed_products(x, w):
    packed = F.quantize(w)
    return [sg.jit(lambda x: F.linear(x, packed))(rows) for rows in (x[:1], x[:3], x)]


def recurrent(x):
    layers = [kind(5, 12, key=sg.random.key(0)) for kind in (F.LSTM, F.GRU)]
    return [gradient(lambda x, layer=layer: layer(x)[0])(x) for layer in layers]


def scattered(x):
    return sg.scatter_add(sg.zeros((37, *x.shape[1:])), sg.arange(len(x)) * 7 % 37, x)


# The same for kernels that are checked in float32 alone.
OTHER_CALLS = [
    (packed_products, (37, 96), (35, 96)),
    (recurrent, (3, 2, 5)),
    (scattered, (5001,)),
    (scattered, (1027, 36)),
    (lambda x: [x.argmax(), x.argmin(0), sg.cumsum(x), sg.cumsum(x, 0)], (301, 67)),
    (lambda a, b: abs((a + 1j * a) @ (b - 1j * b)), (37, 35), (35, 33)),
    (lambda x: [sg.sort(x), sg.argsort(x[:5001]), sg.topk(x, 5)], (140_001,)),
    (lambda x: abs(sg.fft.fft2(x)), (67, 96)),
    (lambda a: sg.linalg.inv(a / 16 + 4 * sg.eye(37)), (2, 37, 37)),
]


def array_calls(dtype):
    x, indices = sg.Spec((5, 12), dtype), sg.Spec(5, sg.int32)
    for name, scalar in SCALARS.items():
        if kind_of(x.dtype) in scalar.takes:
            arity = 1 + sum(operand in str(scalar.shader) for operand in ("{y}", "{z}"))
            yield partial(call_scalar, name), *[x] * arity
    for other in DTYPES:
        yield (lambda x, other=other: x.astype(other)), x
    for function in (sg.sum, sg.prod, sg.max, sg.any, sg.argmax, sg.sort, sg.argsort, sg.cumulative_sum, sg.flip):
        yield partial(function, axis=1), x
    yield (lambda x: [x.T, x[1:, ::2], sg.concat([x, x]), sg.pad(x, 1), x + x[0], x[:, :1] + x]), x
    yield (lambda x: x @ x.T), x
    yield (lambda x: sg.searchsorted(x[0], x)), x
    yield (lambda x, i: [sg.take(x, i, axis=0), sg.scatter(x, i, x), sg.scatter_add(x, i, x)]), x, indices


def programs_of(function, *specs):
    return {launch.program for launch in sg.jit(function)._traced(specs, {}).plan.launches}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["opengl-fragment", "opengl-compute"])
def test_glsl_is_valid_for_the_version_it_declares(name):
    programs = set()
    with using(name):
        for options in ({}, {"fast_kernels": False}, {"shape_uniforms": False}):
            for dtype in ("float32", "float16", "bfloat16")[: 2 if options else 3]:
                with sg.options(**options):
                    for function, *shapes in NETWORK_CALLS:
                        programs |= programs_of(function, *(sg.Spec(shape, dtype) for shape in shapes))
        for dtype in DTYPES:
            for call in array_calls(dtype):
                programs |= programs_of(*call)
        programs |= programs_of(lambda key: sg.random.normal(key, (9,)), sg.random.key(0))
    sources = set(map(glsl_source, programs))
    assert len(sources) > 400
    assert {source.partition("\n")[0] for source in sources} == {f"#version {330 if 'fragment' in name else 430}"}
    assert not (errors := glsl_errors(sources)), errors


def test_glslang_refuses_what_version_330_lacks():
    assert "packHalf2x16" in glsl_errors(["#version 330\n// f\nvoid main() { packHalf2x16(vec2(0.0)); }\n"])


@pytest.mark.slow
def test_tint_refuses_a_barrier_that_some_threads_miss():
    program = """// f
        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) thread: u32) {
            if (%s) { workgroupBarrier(); }
        }"""
    assert not wgsl_errors([program % "true"])
    assert "uniform control flow" in wgsl_errors([program % "true", program % "thread < 4"])


def with_tripwire(shader):
    """The shader, changed to spoil its result if it indexes past a buffer's end."""
    source = wgsl_source(shader)
    if not shader.trusted:
        return source
    element = re.search(r"result_page0: array<(\w+)>", source)[1]
    source, accesses = re.subn(r"(\w+_page\d)\[([^\]]*)\]", r"\1[checked(\2, arrayLength(&\1))]", source)
    assert accesses > len(shader.inputs) and "= element;" in source, "buffers.wgsl has changed: adapt the tripwire"
    source = source.replace("= element;", f"= select(element, {element}(1000000), strayed);")
    return f"""{source.rstrip()[:-1]}
        if (strayed) {{ result_page0[0] = {element}(1000000); }}
    }}
    var<private> strayed: bool = false;
    fn checked(n: i32, length: u32) -> i32 {{ strayed = strayed || u32(n) >= length; return n; }}
    """


@pytest.fixture
def checked(monkeypatch):
    """WebGPU with the driver's checks on and a tripwire in each trusted kernel. Lists the shaders compiled."""
    compiled = []
    monkeypatch.setattr(compiler, "TRUST_KERNELS", False)
    monkeypatch.setattr(compiler, "wgsl_source", lambda shader: compiled.append(shader) or with_tripwire(shader))
    with using("webgpu"):
        forget_programs()
        yield compiled
        forget_programs()


def test_the_tripwire_catches_a_stray_read(checked, scratch_registry):
    peek = Primitive("peek", like_first_input)
    text = "fn value(i: i32) -> f32 { return x_at(i) + min(0.0, abs(x_at(i + u.offset))); }\n"
    gpu_kernel(peek)(lambda call, x: dispatch(call, text, {"x": x}, {"offset": call.attrs}, trusted=True))
    assert [apply(peek, offset, sg.asarray([1.0])).item() for offset in (0, 64)] == [1, 1000000]


def check_against_the_cpu(run, function, shapes, dtype):
    arrays = [small_integers(np.random.default_rng([0, *shape]), shape, dtype) for shape in shapes]
    with using("cpu"):
        expected = sg.tree_leaves(function(*map(sg.asarray, arrays)))
    for pair in zip(sg.tree_leaves(run(function, *map(sg.asarray, arrays))), expected, strict=True):
        assert_close(*pair, 1e-5 if dtype == "float32" else 2**-10)


@pytest.mark.slow
@pytest.mark.gpu
def test_trusted_kernels_stay_in_range_with_the_drivers_checks_on(checked):
    for function, *shapes in NETWORK_CALLS + OTHER_CALLS:
        check_against_the_cpu(operator.call, function, shapes, "float32")
    # The packed kernel is OpenGL's alone, where no check is ever turned off.
    tuned = {path for path in gemm.HERE.glob("*.wgsl") if f'"{path.name}"' in TUNED_SOURCE}
    missed = tuned - {shader.template for shader in checked}
    assert len(tuned) > 10 and {path.stem for path in missed} <= {"conv2d_backprop_input_packed", "unpack_phases"}


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("tile", gemm.TILES, ids=lambda tile: f"{tile.rows}x{tile.columns}")
def test_so_does_every_tile(checked, tile):
    conv = partial(F.conv2d, stride=2, padding=1, layout="NHWC")
    for kernel, parts, function, shapes, dtype in (
        ("matmul_tiled", 1, sg.matmul, [(2, 131, 36), (2, 36, 132)], "float16"),
        ("matmul_tiled", 3, sg.matmul, [(131, 101), (101, 67)], "float32"),
        ("conv2d_tiled", 1, conv, [(1, 13, 11, 5), (36, 5, 3, 3)], "float32"),
        ("conv2d_backprop_input_tiled", 3, gradient(conv), [(1, 13, 11, 8), (36, 8, 3, 3)], "float32"),
    ):
        check_against_the_cpu(partial(run_with_tile, kernel, tile, parts), function, shapes, dtype)


@pytest.mark.slow
@pytest.mark.gpu
def test_so_do_the_products_of_float16(checked):
    for function, *shapes in NETWORK_CALLS:
        if function is sg.matmul:
            check_against_the_cpu(operator.call, function, shapes, "float16")
