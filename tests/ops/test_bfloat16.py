"""bfloat16: its bits, its place among the types, every kind of operation, and the ways in and out."""

import pickle
from functools import partial

import ml_dtypes
import numpy as np
import pytest
import torch

import shadergrad as sg
from shadergrad import nn, optim
from shadergrad.extend import custom_op
from shadergrad.primitives.scalars import SCALARS
from tests.support import assert_close, assert_same, has_matrices, kernels_run, run_python, using

BF16 = np.dtype(ml_dtypes.bfloat16)
EVERY_VALUE = np.arange(1 << 16, dtype=np.uint16).view(BF16)

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered")  # NumPy's, for signalling NaNs


def bits(x):
    """With one pattern for every NaN."""
    array = np.asarray(x)
    assert array.dtype == BF16
    return np.where(np.isnan(array.astype(np.float32)), 0x7FC0, array.view(np.uint16))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(BF16)


@pytest.mark.gpu
def test_rounding_is_to_nearest_even(backend):
    given = np.uint32([0x3F808000, 0x3F818000, 0x7F7FFFFF, 0x7F800001, 0xFFFFFFFF, 0x80000000, 0x00018000, 0x3F808001])
    rounded = sg.asarray(given.view(np.float32)).astype(sg.bfloat16)
    assert bits(rounded).tolist() == [0x3F80, 0x3F82, 0x7F80, 0x7FC0, 0x7FC0, 0x8000, 0x0002, 0x3F81]
    ties = (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | np.uint32([0x7FFF, 0x8000, 0x8001])).view(np.float32)
    expected = torch.from_numpy(ties).bfloat16().view(torch.uint16).numpy().view(BF16)
    assert_same(bits(sg.asarray(ties).astype(sg.bfloat16)), bits(expected))


@pytest.mark.gpu
def test_every_value_survives_copies_and_widening(backend):
    x = sg.asarray(EVERY_VALUE)
    assert_same(bits(sg.concat([x[1::2], x[:3]])), bits(np.concat([EVERY_VALUE[1::2], EVERY_VALUE[:3]])))
    assert_same(x.astype(sg.float32), EVERY_VALUE.astype(np.float32))
    for towards in (np.inf, -np.inf):
        expected = np.nextafter(EVERY_VALUE, np.array(towards, BF16))
        assert_same(bits(sg.nextafter(x, towards)), bits(expected))


@pytest.mark.gpu
def test_integers_are_rounded_once(backend):
    for dtype, powers in ((np.int32, range(9, 31)), (np.uint32, range(9, 32)), (np.int64, range(9, 63))):
        signs = (1,) if dtype is np.uint32 else (1, -1)
        cases = [(sign, power, past) for sign in signs for power in powers for past in (0, 1)]
        x = np.array([sign * (2**power + 2 ** (power - 8) + past) for sign, power, past in cases], dtype)
        expected = [sign * (2**power + past * 2 ** (power - 7)) for sign, power, past in cases]
        assert sg.asarray(x).astype(sg.bfloat16).tolist() == expected


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "int64", "float16"])
def test_casts_are_those_of_float32(backend, dtype):
    x = sg.asarray(np.array([0, -0.0, 1.5, -2.5, 100, 7e4, 1e-6, np.inf, np.nan], BF16))
    assert_same(x.astype(dtype), x.astype(sg.float32).astype(dtype))
    assert_same(
        bits(x.astype(dtype).astype(sg.bfloat16)), bits(x.astype(dtype).numpy().astype(np.float64).astype(BF16))
    )


def test_it_takes_two_bytes_on_the_device(gpu_backend):
    before = sg.stats().bytes_in_use
    x = sg.ones(1 << 20, dtype=sg.bfloat16)
    assert sg.stats().bytes_in_use - before <= x.nbytes == 2 << 20


def test_its_place_among_the_types():
    assert sg.bfloat16 == ml_dtypes.bfloat16 and sg.Spec(1, "bfloat16").dtype == sg.bfloat16
    for other in (sg.bool, sg.int8, sg.uint32, sg.int64, 2, 2.5, sg.bfloat16):
        assert sg.result_type(sg.bfloat16, other) == sg.bfloat16
    wider = {sg.float16: sg.float32, sg.float32: sg.float32, sg.float64: sg.float64, 1j: sg.complex64}
    assert {other: sg.result_type(other, sg.bfloat16) for other in wider} == wider
    assert sg.isdtype(sg.bfloat16, "real floating") and not sg.isdtype(sg.bfloat16, "integral")
    theirs = torch.finfo(torch.bfloat16)
    assert sg.finfo(sg.bfloat16) == (16, theirs.eps, theirs.max, theirs.min, theirs.smallest_normal, sg.bfloat16)
    types = [sg.bool, sg.int8, sg.uint8, sg.int16, sg.int32, sg.float16, sg.float32, sg.complex64]
    assert [t for t in types if sg.can_cast(t, sg.bfloat16)] == [sg.bool, sg.int8, sg.uint8]
    assert [t for t in types if sg.can_cast(sg.bfloat16, t)] == [sg.float32, sg.complex64]
    with using("cpu"):
        x = sg.ones(2, dtype=sg.bfloat16)
        x += sg.ones(2)
        assert repr(x) == "Tensor([2, 2], dtype=bfloat16, device='cpu')" and f"{x[0]:.1f}" == "2.0"
        with pytest.raises(TypeError, match="doesn't fit"):
            x += 1j


@pytest.mark.slow
@pytest.mark.gpu
def test_every_scalar_function_is_float32s_rounded(backend):
    values = np.array([0, -0.0, 0.3, -0.7, 1, 2.5, -3, 40, 1e10, np.inf, -np.inf, np.nan], BF16)
    names = [name for name, row in SCALARS.items() if "f" in row.takes and name not in ("where", "clip", "nextafter")]
    functions = {name: getattr(sg, name, None) or getattr(nn, name) for name in names}
    operands = sg.asarray(values[:, None]), sg.asarray(values)
    for name, function in functions.items():
        shader = SCALARS[name].shader
        given = operands[: 1 + ("{y}" in (shader if isinstance(shader, str) else "".join(shader.values())))]
        with using("cpu"):
            expected = function(*(x.numpy().astype(np.float32) for x in given)).numpy()
        actual = function(*given).numpy()
        assert actual.dtype == (bool if expected.dtype == bool else BF16), name
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=2**-8, atol=1e-37, err_msg=name)


def _assigned(x):
    x = x.copy()
    x[1, ::2] = 0.1
    x[sg.asarray([0, 2])] = x[3]
    return x


# Each with the shapes of its operands.
OPERATIONS = {
    "sums": (lambda x: sg.stack([x.sum(), x.mean(), x.max(), sg.std(x), sg.linalg.vector_norm(x)]), (70, 70)),
    "reductions along an axis": (lambda x: x.sum(0) + x.min(1) + x[:3].prod(0), (33, 33)),
    "arg reductions": (lambda x: x.argmax(1) + x.argmin(0), (9, 9)),
    "cumulative sum": (lambda x: sg.cumulative_sum(x, axis=1), (2, 700)),
    "sort": (lambda x: sg.concat([sg.sort(x), sg.topk(x, 3).values], axis=1), (3, 50)),
    "searchsorted": (lambda x, y: sg.searchsorted(sg.sort(x), y), (20,), (7,)),
    "copies": (lambda x: sg.pad(sg.roll(x.T, 1)[::-1, 1:], 1), (65, 67)),
    "assignment": (_assigned, (5, 7)),
    "scatter": (lambda x, y: sg.scatter_add(x, sg.asarray([0, 2, 0]), y)[sg.asarray([2, 0])], (4, 3), (3, 3)),
    "where and clip": (lambda x: sg.where(x > 0, sg.clip(x, 0.1, 0.9), -1), (11,)),
    "ramps": (lambda x: sg.linspace(0, 1, 9, dtype=x.dtype) + sg.arange(1, 10, dtype=x.dtype) * sg.tril(x), (9, 9)),
    "small product": (lambda a, b: a @ b, (5, 7), (7, 3)),
    "tiled product": (lambda a, b: nn.relu(a @ b), (192, 64), (64, 192)),
    "deep product": (lambda a, b: a @ b, (64, 2048), (2048, 64)),
    "row times matrix": (lambda a, b: a @ b, (1, 512), (512, 64)),
    "dot products": (lambda a, b: sg.vecdot(a, b) + sg.einsum("ij,ij->i", a, b), (3, 300), (3, 300)),
    "convolution": (partial(nn.conv2d, padding=1), (2, 16, 12, 12), (64, 16, 3, 3), (64,)),
    "depthwise": (partial(nn.conv2d, groups=8, layout="NHWC"), (1, 9, 9, 8), (8, 1, 3, 3)),
    "transposed convolution": (partial(nn.conv_transpose2d, stride=2), (1, 8, 5, 5), (8, 8, 4, 4)),
    "pools": (lambda x: nn.max_pool2d(x, 2, layout="NHWC") + nn.avg_pool2d(x, 2, layout="NHWC"), (1, 6, 6, 4)),
    "resize": (lambda x: nn.resize(x, (7, 9), mode="bilinear"), (1, 2, 4, 4)),
    "normalisations": (lambda x, w: nn.layer_norm(x, 64, w) + nn.rms_norm(x, 64) + nn.softmax(x), (3, 64), (64,)),
    "activations": (lambda x: nn.gelu(x) + nn.silu(x) + nn.log_softmax(x), (3, 8)),
    "attention": (nn.scaled_dot_product_attention, (2, 2, 9, 16), (2, 2, 9, 16), (2, 2, 9, 16)),
    "loss": (lambda x: nn.cross_entropy(x, sg.asarray([1, 0, 4])), (3, 5)),
}
QUICK = ("reductions along an axis", "copies", "sort", "tiled product", "pools", "attention")


def _operands(name, dtype):
    return [sg.asarray(normal(*shape, seed=seed)).astype(dtype) for seed, shape in enumerate(OPERATIONS[name][1:])]


@pytest.mark.costly
@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in OPERATIONS]
)
def test_operations_run_in_the_kernels_of_float16(backend, name):
    function = OPERATIONS[name][0]
    with using("cpu"):
        expected = function(*_operands(name, sg.float32))
    actual, kernels = kernels_run(function, *_operands(name, sg.bfloat16))
    assert actual.dtype == (sg.bfloat16 if expected.dtype == sg.float32 else expected.dtype)
    assert_close(actual.numpy().astype(float), expected, 2**-7)
    assert_close(sg.jit(function)(*_operands(name, sg.bfloat16)).numpy().astype(float), expected, 2**-7)
    if backend != "cpu" and has_matrices("bfloat16") == has_matrices("float16"):  # Mesa 26 has only the second
        specs = [[sg.Spec(shape, dtype) for shape in OPERATIONS[name][1:]] for dtype in (sg.bfloat16, sg.float16)]
        assert kernels and list(sg.jit(function).shaders(*specs[0])) == list(sg.jit(function).shaders(*specs[1]))


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("name", ["small product", "convolution", "pools", "normalisations", "attention", "loss"])
def test_gradients(backend, name):
    gradient = sg.grad(lambda operands: (OPERATIONS[name][0](*operands).astype(sg.float32) ** 2).sum())
    with using("cpu"):
        expected = gradient(_operands(name, sg.float32))
    for actual, wanted in zip(sg.jit(gradient)(_operands(name, sg.bfloat16)), expected, strict=True):
        assert actual.dtype == sg.bfloat16
        assert_close(actual.numpy().astype(float), wanted, 2**-5)


def test_sums_are_taken_in_float32(backend):
    ones = sg.ones(4096, dtype=sg.bfloat16)
    assert [x.item() for x in (ones.sum(), ones @ ones, sg.cumulative_sum(ones)[-1], ones.mean())] == [4096] * 3 + [1]


@pytest.mark.gpu
def test_nan_sorts_last_and_wins_extremes(backend):
    x = sg.asarray(np.array([0, -np.nan, -0.0, np.inf, np.nan, -np.inf, 0], BF16))
    assert sg.argsort(x).tolist() == [5, 0, 2, 6, 3, 1, 4]
    assert x.argmax().item() == x.argmin().item() == 1 and np.isnan(x.max().item())
    assert sg.searchsorted(sg.sort(x), x[3:5], side="right").tolist() == [5, 7]


def test_what_only_the_cpu_computes(backend):
    x = np.array([[2, 1], [1, 3]], BF16)
    with sg.options(strict=False):
        assert_same(sg.linalg.det(x), np.array(5, BF16))
        assert_close(sg.fft.rfft(x), np.complex64([[3, 1], [4, -2]]))
        assert sg.unique_values(x).tolist() == [1, 2, 3]
        assert sg.asarray(x).astype(sg.float64).astype(sg.bfloat16).astype(sg.complex64).tolist() == x.tolist()


def test_random_numbers(backend):
    key = sg.random.key(0)
    unit = sg.random.uniform(key, 4096, sg.bfloat16)
    assert unit.dtype == sg.bfloat16 and set(unit.tolist()) == {n / 128 for n in range(128)}
    assert_same(bits(sg.random.normal(key, 99, sg.bfloat16)), bits(sg.random.normal(key, 99).astype(sg.bfloat16)))
    assert nn.dropout(unit, 0.5, key=key).dtype == sg.bfloat16


def test_an_optimiser_keeps_its_state_in_float32(backend):
    x = sg.ones(4, dtype=sg.bfloat16)
    optimiser = optim.Adam(x, 0.25)
    gradient, norm = optim.clip_grad_norm(sg.full(4, 2.0, dtype=sg.bfloat16), 1.0)
    optimiser.update(x, gradient)
    assert (x.tolist(), x.dtype, norm.item()) == ([0.75] * 4, sg.bfloat16, 4)
    assert sg.bfloat16 not in [leaf.dtype for leaf in sg.tree_leaves(optimiser) if isinstance(leaf, sg.Tensor)]


def test_a_float_argument_and_a_custom_operation(backend):
    third = custom_op("third", ["x"], wgsl="fn value(i: i32) -> f32 { return x_at(i) / 3.0; }", numpy=lambda x: x / 3)
    x = np.array([1, 2, 4, 5, 7], BF16)
    assert_same(bits(sg.jit(lambda x, s: third(x) * s)(x, 2.0)), bits((x.astype(np.float32) / 3 * 2).astype(BF16)))


def test_pytorch_both_ways(backend):
    theirs = torch.arange(12.0).reshape(3, 4).bfloat16().T / 3
    for convert in (sg.asarray, sg.from_dlpack, sg.jit(lambda x: x)):
        ours = convert(theirs)
        assert ours.dtype == sg.bfloat16 and ours.tolist() == theirs.tolist()
    assert torch.equal(torch.from_dlpack(ours * 2), theirs * 2)
    assert torch.equal(torch.utils.dlpack.from_dlpack(ours.__dlpack__()), theirs)  # the capsule without a version
    for dtype in (torch.bfloat16, torch.float32):
        parameter = torch.nn.Parameter(theirs.to(dtype))
        assert sg.asarray(parameter).tolist() == (ours * 0 + parameter).tolist() == theirs.tolist()
    words = torch.arange(3).to(torch.uint16)
    assert sg.from_dlpack(words).dtype == sg.uint16 and torch.from_dlpack(sg.asarray(words)).dtype == torch.uint16


def test_a_pickle_opens_in_a_process_that_has_not_met_the_type():
    with using("cpu"):
        data = pickle.dumps(sg.asarray(np.array([1.5, 3e38], BF16)))
    result = run_python(f"import pickle; x = pickle.loads({data!r}); print((x / 2).dtype, (x / 2)[0].item())")
    assert (result.stdout, result.stderr) == ("bfloat16 0.75\n", "")


def test_a_program_without_it_never_imports_ml_dtypes(tmp_path):
    result = run_python(f"""
        import pickle, sys
        import shadergrad as sg
        from shadergrad import *
        from shadergrad import extend, interop, testing

        assert "bfloat16" in dir(sg)
        for device in ("cpu", "webgpu"):
            with sg.options(device=device, cpu_forward=False):
                x = jit(grad(lambda x: (x @ x).sum()))(ones((4, 4), dtype=float16))
                save({str(tmp_path / "x")!r}, {{"x": pickle.loads(pickle.dumps(x))}})
                load({str(tmp_path / "x")!r}), finfo(x), can_cast(x, float32), from_dlpack(x.numpy())
        assert "ml_dtypes" not in sys.modules
        assert zeros(1, dtype="bfloat16", device="cpu").dtype == sg.bfloat16
    """)
    assert result.returncode == 0, result.stderr


@pytest.mark.usefixtures("scratch_registry")
def test_a_kernel_registered_by_name_gets_it_only_by_asking(backend):
    name, seen = backend.partition("-")[0], []

    def spy(call):
        formulas = [formula for formula in (call.attrs, call.epilogue) if hasattr(formula, "terms")]
        seen.extend(x.dtype for x in (*call.inputs, call.output, *(t for f in formulas for t in f.terms)))
        assert BF16 not in call.target.limits.dtypes
        return False

    sg.register_kernel("map", name, condition=spy)(None)
    sg.register_kernel("matmul", name)(lambda call, a, b: a * 7)
    x = sg.ones((2, 2))
    assert (x.astype(BF16) @ x.astype(BF16)).tolist() == [[2, 2]] * 2
    assert sg.jit(lambda x: (x @ x).astype(BF16).astype(sg.float32))(x).tolist() == [[7, 7]] * 2
    assert sg.float32 in seen and BF16 not in seen
    sg.register_kernel("matmul", name, bfloat16=True)(lambda call, a, b: a * 5)
    assert (x.astype(BF16) @ x.astype(BF16)).tolist() == [[5, 5]] * 2


def test_it_is_a_counted_fallback_on_backends_of_version_1():
    result = run_python("""
        import sys
        sys.path.insert(0, "examples/torch_backend")
        import shadergrad as sg, shadergrad_torch_backend
        from shadergrad.extend import Adapter, numpy_kernel

        shadergrad_torch_backend.register()
        sg.register_backend("abacus", lambda: [Adapter("beads", True, None)], interface_version=1)
        numpy_kernel("matmul", "abacus")(None)
        for device in ("torch", "abacus"):
            with sg.options(device=device, cpu_forward=False):
                x = sg.asarray([[1.5]], dtype=sg.bfloat16).to_device(device)
                print((x @ x).tolist(), sg.stats().fallbacks, sg.stats().launches)
    """)
    assert result.stdout == "[[2.25]] 1 0\n" * 2, result.stderr
