"""The `autocast` option: factors are rounded, sums and tensors stay float32."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from shadergrad import nn
from tests.support import assert_close, assert_same, counting, has_matrices, kernels_run, run_python, using

halves = pytest.mark.parametrize("half", ["float16", "bfloat16"])


def rounded(x, half):
    return np.asarray(x).astype(getattr(sg, half)).astype(np.float32)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def both(name, **settings):
    return lambda *xs: getattr(nn, name)(*xs, **settings), lambda *xs: getattr(F, name)(*xs, **settings)


PRODUCTS = {
    "matmul": (sg.matmul, torch.matmul, (2, 17, 20), (20, 33)),
    "split depth": (sg.matmul, torch.matmul, (5, 5000), (5000, 8)),
    "row": (sg.matmul, torch.matmul, (300,), (300, 8)),
    "einsum": (lambda *xs: sg.einsum("ik,jk", *xs), lambda *xs: torch.einsum("ik,jk", *xs), (6, 1), (7, 1)),
    "conv": (*both("conv2d", padding=1, stride=2), (2, 4, 9, 9), (8, 4, 3, 3)),
    "pointwise": (*both("conv2d"), (2, 4, 5, 5), (6, 4, 1, 1)),
    "depthwise": (*both("conv2d", groups=6), (2, 6, 9, 9), (6, 1, 3, 3)),
    "transposed": (*both("conv_transpose2d", stride=2), (1, 4, 5, 5), (4, 3, 2, 2)),
}


def check_product(name, half, wrap):
    ours, theirs, *shapes = PRODUCTS[name]
    a, b = normal(*shapes)
    factors = [torch.tensor(rounded(x, half), dtype=torch.float64, requires_grad=True) for x in (a, b)]
    expected = theirs(*factors)
    (g,) = normal(tuple(expected.shape))
    expected.backward(torch.tensor(rounded(g, half), dtype=torch.float64))

    def run(a, b, g):
        with sg.options(autocast=half):
            y, pullback = sg.vjp(ours, a, b)
        return y, *pullback(g)  # outside the block

    results = wrap(run)(*map(sg.asarray, (a, b, g)))
    for result, wanted in zip(results, (expected, *(x.grad for x in factors)), strict=True):
        assert result.dtype == sg.float32
        assert_close(result, wanted)


@pytest.mark.costly
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_and_their_gradients_round_their_factors_alone(backend, name):
    check_product(name, "float16", lambda run: run)
    check_product(name, "bfloat16", sg.jit)


@pytest.mark.parametrize("name", ["matmul", "split depth", "conv"])
@pytest.mark.parametrize("settings", [{"fast_kernels": False}, {"cpu_forward": True}], ids=["generic", "forwarded"])
def test_other_placements_agree(name, settings):
    with using("webgpu", **settings):
        check_product(name, "float16", lambda run: run)


def test_the_sum_is_not_rounded(backend):
    a, b = sg.full((3, 4100), 60.0), sg.full((4100, 4), 61.0)
    with sg.options(autocast="float16"):
        assert_same(a @ b, np.full((3, 4), 4100 * 60 * 61, np.float32))


def test_other_types_and_biases_are_left_alone(backend):
    x, w, bias = normal((1, 4, 5, 5), (4, 4, 3, 3), (4,))
    small = sg.asarray(x[0]).astype(sg.float16)
    others = [
        lambda: small @ small,
        lambda: nn.scaled_dot_product_attention(small, small, small),
        lambda: sg.grad(lambda q: nn.scaled_dot_product_attention(q, small, small).sum())(small),
        lambda: sg.asarray([[1001]]) @ sg.asarray([[3]]),
    ]
    with sg.options(autocast="bfloat16"):
        results, biased = [f() for f in others], nn.conv2d(x, w * 0, bias)
    for result, f in zip(results, others, strict=True):
        assert_same(result, f())
    assert_same(biased[0, :, 0, 0], bias)


@pytest.mark.costly
@halves
def test_attention(backend, half):
    q, k, v, mask = normal((2, 3, 9, 8), (2, 3, 37, 8), (2, 3, 37, 8), (9, 37))
    factors = [torch.tensor(rounded(x, half), requires_grad=True) for x in (q, k, v)]
    expected = F.scaled_dot_product_attention(*factors, torch.tensor(mask))
    (expected * expected).sum().backward()
    with sg.options(autocast=half):
        y = nn.scaled_dot_product_attention(q, k, v, mask)
        loss = sg.grad(lambda *xs: (nn.scaled_dot_product_attention(*xs, mask) ** 2).sum(), (0, 1, 2))
        gradients = sg.jit(loss)(q, k, v)
    assert y.dtype == sg.float32
    # Matrix hardware takes the weights as factors of that type.
    assert_close(y, expected, float(sg.finfo(getattr(sg, half)).eps) if has_matrices(half) else 1e-5)
    for g, x in zip(gradients, factors, strict=True):
        assert g.dtype == sg.float32
        assert_close(g, x.grad, 2 * float(sg.finfo(getattr(sg, half)).eps))  # the weights are factors here too


def test_a_gradient_taken_inside_the_block_follows_its_product(backend):
    a, b, g = map(sg.asarray, normal((5, 6), (6, 7), (5, 7)))
    _, pullback = sg.vjp(sg.matmul, a, b)
    with sg.options(autocast="bfloat16"):
        inside = pullback(g)
    assert_same(inside[0], pullback(g)[0])


def test_a_custom_gradient_runs_under_the_option_of_its_forward_pass(backend):
    a, b, g = normal((5, 6), (6, 6), (5, 6))
    f = sg.custom_vjp(lambda x: x @ b)
    f.defvjp(lambda x: (x @ b, None), lambda _, g: (g @ b.T,))
    with sg.options(autocast="bfloat16"):
        _, pullback = sg.vjp(f, a)
    assert_close(pullback(g)[0], rounded(g, "bfloat16") @ rounded(b, "bfloat16").T)


def test_linear_algebra_is_not_rounded():
    (x,) = normal((6, 6))
    functions = [
        sg.linalg.pinv,
        lambda x: sg.linalg.matrix_power(x, 3),
        sg.grad(lambda x: sg.linalg.inv(x).sum()),
        sg.grad(lambda x: sg.linalg.svdvals(x).sum()),
        lambda x: nn.resize(sg.asarray(x)[None, None], (9, 9), mode="bilinear"),
    ]
    for function in functions:
        with using("cpu"):
            expected = function(x)
        with using("cpu", autocast="bfloat16"):
            assert_same(function(x), expected)


def test_jit_follows_the_option_and_keeps_one_dynamic_trace(backend):
    (w,) = normal((12, 8))
    f = sg.jit(lambda x: x @ w, dynamic=True)
    for half in ("float16", None, "bfloat16"):
        with sg.options(autocast=half), counting() as change:
            for x in normal((5, 12), (9, 12), (70, 12)):
                assert_close(f(x), rounded(x, half or "float32") @ rounded(w, half or "float32"))
        assert change.traces == 1


@pytest.mark.costly
@halves
def test_casts_join_their_launches_and_those_of_constants_fold(compute_backend, half):
    x, *weights = map(sg.asarray, normal((2, 9, 32), *[(32, 32)] * 4, (32,)))
    *projections, last, bias = (w / 6 for w in weights)

    def block(x):
        q, k, v = (nn.linear(x, w, bias).reshape(2, 9, 4, 8).transpose(0, 2, 1, 3) for w in projections)
        y = nn.scaled_dot_product_attention(q, k, v).transpose(0, 2, 1, 3).reshape(2, 9, 32)
        return nn.linear(sg.tanh(nn.linear(y, last, bias)), last, bias)

    with sg.options(autocast=half):
        jitted = sg.jit(block)
        jitted(x)
        y, names = kernels_run(jitted, x)
        assert_close(y, block(x), float(sg.finfo(getattr(sg, half)).eps))
    kind, attention = ("cooperative", "attention_cooperative") if has_matrices(half) else ("tiled", "attention")
    assert names == ["cast", f"matmul_{kind}", attention, f"linear_{kind}", f"linear_{kind}"]


@pytest.mark.costly
def test_a_network_of_convolutions_runs_in_nhwc(gpu_backend):
    x, first, depthwise, last = normal((2, 3, 9, 9), (6, 3, 3, 3), (6, 1, 3, 3), (8, 6, 1, 1))

    def loss(x, first, depthwise, last):
        return nn.conv2d(nn.conv2d(nn.relu(nn.conv2d(x, first)), depthwise, groups=6), last).var()

    gradient = sg.grad(loss, (0, 1, 2, 3))
    with using("cpu", autocast="float16"):
        expected = gradient(x, first, depthwise, last)
    with sg.options(autocast="float16"):
        results, names = kernels_run(sg.jit(gradient), x, first, depthwise, last)
    assert "depthwise_nhwc" in names
    for result, wanted in zip(results, expected, strict=True):
        assert_close(result, wanted, 1e-3)


def test_written_out_attention_is_still_recognised(compute_backend):
    q, k, v = normal((2, 9, 8), (2, 11, 8), (2, 11, 8))
    with sg.options(autocast="float16"):
        y, names = kernels_run(sg.jit(lambda q, k, v: nn.softmax(q @ k.mT / 8**0.5, -1) @ v), q, k, v)
        assert_close(y, nn.scaled_dot_product_attention(q, k, v))
    assert ("attention_cooperative" if has_matrices("float16") else "attention") in names


def test_a_kernel_registered_by_name_gets_rounded_float32_factors(scratch_registry):
    a, b = normal((5, 6), (6, 7))
    seen = []
    with using("webgpu", autocast="float16"):
        sg.asarray(a) @ b  # a plan from before it was registered

        @sg.register_kernel("matmul", "webgpu")
        def matmul(call, a, b):
            seen.append((call.attrs, a.dtype, b.dtype))
            return (a[..., None] * b[:, None]).sum(2)

        assert_close(sg.asarray(a) @ b, rounded(a, "float16") @ rounded(b, "float16"))
    assert seen == [(None, sg.float32, sg.float32)]


def test_the_option_is_checked_and_read_from_the_environment():
    for value, error in (("float32", ValueError), (True, TypeError), (sg.float16, TypeError)):
        with pytest.raises(error, match="'float16' or 'bfloat16'"):
            sg.configure(autocast=value)
    code = "import shadergrad as sg; print(float(sg.asarray([257.0]) @ sg.asarray([1.0])))"
    assert run_python(code, SHADERGRAD_AUTOCAST="bfloat16", SHADERGRAD_DEVICE="cpu").stdout == "256.0\n"
