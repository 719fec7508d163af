import numpy as np
import pytest

import shadergrad as sg
from shadergrad.extend import custom_op, numpy_kernel
from tests.support import assert_close, assert_same, counting, kernels_run, using

WGSL = """
fn magnitude(v: f32) -> f32 { return abs(v); }  // the library has one of this name
fn value(i: i32) -> f32 { return scale_at(0) * x_at(i) / (1.0 + magnitude(x_at(i))); }
"""
GLSL = """
#if 1
const float ONE = 1.0;
#endif
float magnitude(float v) { return abs(v); }
float value(int i) { return scale_at(0) * x_at(i) / (ONE + magnitude(x_at(i))); }
"""
GRADIENTS = {"x": lambda g, x, scale, y: g * scale / (1 + abs(x)) ** 2, "scale": lambda g, x, s, y: (g * y).sum() / s}
X = np.linspace(-3, 3, 21, dtype=np.float32).reshape(3, 7)


def reference(x, scale):
    return scale * x / (1 + abs(x))


def softsign(**given):
    return custom_op("softsign", ["x", "scale"], **{"wgsl": WGSL, "numpy": reference, "gradients": GRADIENTS, **given})


@pytest.mark.gpu
@pytest.mark.parametrize("glsl", [None, GLSL], ids=["translated", "glsl"])
def test_values_and_gradients_eagerly_and_under_jit(backend, glsl):
    op = softsign(glsl=glsl)
    assert_close(op(X, 2.0), reference(X, 2))
    gradients = sg.jit(sg.grad(lambda x, scale: (op(x, scale) ** 2).sum(), (0, 1)))(X, np.float32(2))
    expected = sg.grad(lambda x, scale: (reference(x, scale) ** 2).sum(), (0, 1))(sg.asarray(X), sg.asarray(2.0))
    for ours, theirs in zip(gradients, expected, strict=True):
        assert_close(ours, theirs)


def test_jit_fuses_what_follows_and_new_sizes_and_floats_compile_nothing(gpu_backend):
    op = softsign(glsl=GLSL)
    function = sg.jit(lambda x, scale: sg.nn.relu(op(x, scale)) + 1)
    assert kernels_run(function, X, 2.0)[1] == ["softsign"]
    with counting() as change:
        assert_close(function(X[:2], 3.0), np.maximum(reference(X[:2], 3), 0) + 1)
    assert change.programs_compiled == 0
    assert ("ONE" in function.shaders(X, 2.0)["softsign"]) == ("opengl" in gpu_backend)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["int32", "uint8", "float16", "bool", "int64"])
def test_shapes_and_types_and_zero_outside_an_input(gpu_backend, dtype):
    kind = {"int32": "i32", "uint8": "u32", "float16": "f32", "bool": "bool", "int64": "vec2u"}[dtype]
    source = f"fn value(i: i32) -> {kind} {{ return x_at((i - 1) * u.x_shape1); }}"
    column = custom_op("column", "x", wgsl=source, output=lambda x: sg.Spec(x.shape[0] + 2, x.dtype))
    x = np.arange(1, 7).reshape(3, 2).astype(dtype)
    assert_same(column(x), np.pad(x[:, 0], 1))


def test_an_operation_without_numpy_is_not_forwarded(gpu_backend):
    op = softsign(numpy=None)
    with sg.options(cpu_forward=True):
        assert_close(op(X, 2.0), reference(X, 2))
        assert_close(sg.jit(lambda y: y + op(X, 2.0))(X), X + reference(X, 2))
    with sg.options(device="cpu"), pytest.raises(sg.BackendError, match="softsign: cpu has no kernel"):
        op(X, 2.0)


def test_an_operation_without_a_shader_for_the_backend_is_a_counted_fallback():
    op = softsign(wgsl=None, glsl=GLSL)
    with using("webgpu"), pytest.raises(sg.BackendError, match="softsign: webgpu has no kernel"):
        op(X, 2.0)
    with using("webgpu", strict=False), counting() as change:
        assert_close(op(X, 2.0), reference(X, 2))
    assert change.fallbacks == 1


def test_a_compile_error_shows_the_line_and_the_device_goes_on(gpu_backend):
    with pytest.raises(sg.BackendError, match=r"(?s)kernel softsign doesn't compile.*missing"):
        softsign(wgsl="fn value(i: i32) -> f32 { return missing; }")(X, 1.0)
    assert_close(softsign()(X, 1.0), reference(X, 1))


@pytest.mark.parametrize(
    ("use", "error", "words"),
    [
        (lambda: custom_op("a b", "x", wgsl=WGSL), ValueError, "can't be a name"),
        (lambda: custom_op("f", ["x", "x"], wgsl=WGSL), ValueError, "different names"),
        (lambda: custom_op("f", "x"), ValueError, "needs wgsl"),
        (lambda: custom_op("f", "x", wgsl="fn main() {}"), ValueError, "must define"),
        (lambda: softsign(gradients={"z": None}), ValueError, "not an input"),
        (lambda: softsign()(X), TypeError, "takes"),
        (lambda: softsign(output=lambda x, s: x.shape)(X, 1.0), TypeError, "must return a Spec"),
        (lambda: softsign(numpy=lambda x, s: x[0])(X, 1.0), ValueError, "gave shape"),
        (lambda: softsign(numpy=lambda x, s: x.__imul__(s))(X, 1.0), ValueError, "read-only"),
        (lambda: sg.grad(lambda x: softsign(gradients={})(x, 1.0).sum())(X), TypeError, "no gradient for 'x'"),
        (
            lambda: sg.grad(lambda x: softsign(gradients={"x": lambda g, *_: g[0]})(x, 1.0).sum())(X),
            ValueError,
            "shape",
        ),
    ],
)
def test_misuse(use, error, words):
    with using("cpu"), pytest.raises(error, match=words):
        use()


def test_replacing_one_kernel(backend, scratch_registry):
    a, b = sg.asarray(X[:, :1]), sg.asarray(X[:1])
    assert_close(a @ b, X[:, :1] @ X[:1])

    def is_outer(call):
        return call.output.shape[0] == call.inputs[0].shape[2] == 1

    if backend == "cpu":
        numpy_kernel("matmul", condition=is_outer)(lambda call: lambda a, b: -a * b)
    else:
        source = "fn value(i: i32) -> f32 { return -a_at(i / u.b_size) * b_at(i % u.b_size); }"
        outer = custom_op("outer", ["a", "b"], wgsl=source, output=lambda a, b: sg.Spec((a.size, b.size)))
        sg.register_kernel("matmul", a.device.backend, condition=is_outer)(lambda call, a, b: outer(a, b))
    assert_close(a @ b, -X[:, :1] @ X[:1])
    assert_close(sg.jit(lambda a, b: a @ b + 1)(a, b), 1 - X[:, :1] @ X[:1])
    assert_close(b @ b.T, X[:1] @ X[:1].T)
