"""What kernels may ask of the dialect beyond the portable subset."""

import ml_dtypes
import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.runtime.backend import Limits, MatrixShape
from shadergrad.shaders import family
from shadergrad.shaders.dispatch import dispatch, dispatch_planes, gpu_kernel
from shadergrad.shaders.spirv import spirv_module
from tests.spirv_val import is_recent, spirv_errors
from tests.support import assert_same, small_integers, using

HALVES = {"float16": "f16", "bfloat16": "bf16"}
DTYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


@pytest.fixture
def kernel(scratch_registry):
    """kernel(text, output, **settings) is a function of tensors, which the text knows as a, b, ..."""

    def rule(attrs, *inputs):
        return attrs[1]

    @gpu_kernel(primitive := Primitive("probe", rule))
    def lower(call, *inputs):
        text, _, settings = call.attrs
        return dispatch(call, text, dict(zip("abc", inputs, strict=False)), {}, **dict(settings))

    def make(text, output, **settings):
        attrs = (text, output, tuple({"unit": "group", "count": 1, **settings}.items()))
        return lambda *inputs: apply(primitive, attrs, *map(sg.asarray, inputs))

    return make


def only_shader(function, *specs):
    (launch,) = sg.jit(function)._traced(specs, {}).plan.launches
    return launch.program


@pytest.fixture
def vulkan_limits(scratch_registry):
    seen = []
    with using("vulkan"):
        gpu_kernel(peek := Primitive("peek", lambda attrs, x: x))(lambda call, x: seen.append(call.target.limits) or -x)
        apply(peek, None, sg.asarray([1.0]))
        yield seen[0]


def require(limits, feature):
    if feature not in limits.features:
        pytest.skip(f"this Vulkan device has no {feature}; `make test-mesa26` has")


# Two by two matrices of sums. A comes by rows through padded workgroup memory, and B by columns from its buffer.
PRODUCT = """
alias Left = left_matrix<${HALF}, ${M}, ${K}>;
alias Right = right_matrix<${HALF}, ${K}, ${N}>;
alias Sum = sum_matrix<f32, ${M}, ${N}>;
const ROW = ${2 * K // 8};
var<workgroup> tile: array<vec4u, ${2 * M} * (ROW + 1)>;

fn work(group: i32, thread: i32) {
    for (var n = thread; n < ${2 * M} * ROW; n += ${THREADS}) { tile[n / ROW * (ROW + 1) + n % ROW] = a_octet(n); }
    workgroupBarrier();
    var sums: array<array<Sum, 2>, 2>;
    sums[1][1] = Sum(0.5);
    for (var k = 0; k < 2; k++) {
        for (var m = 0; m < 2; m++) {
            let left = matrixLoad<Left>(&tile, m * ${M} * (ROW + 1) + k * ${K // 8}, ROW + 1);
            for (var n = 0; n < 2; n++) {
                let right = matrixLoadColumns<Right>(&b_page0, n * ${N * K // 2} + k * ${K // 4}, ${K // 2});
                sums[m][n] = matrixMultiplyAdd(left, right, sums[m][n]);
            }
        }
    }
    for (var n = 0; n < 4; n++) {
        matrixStore(&result_page0, n / 2 * ${2 * M * N} + n % 2 * ${N}, ${2 * N}, sums[n / 2][n % 2]);
    }
}
"""


def product(kernel, shape, threads, **settings):
    operands, m, n, k = shape
    output = sg.Spec((2 * m, 2 * n))
    return kernel(PRODUCT, output, threads=threads, HALF=HALVES[operands], M=m, N=n, K=k, **settings)


@pytest.mark.gpu
@pytest.mark.parametrize("trusted", [False, True])
def test_cooperative_products_of_each_shape_of_the_device(vulkan_limits, kernel, trusted):
    require(vulkan_limits, family.COOPERATIVE_MATRIX)
    rng = np.random.default_rng(0)
    for shape in vulkan_limits.matrix_shapes:
        a, b = (small_integers(rng, (2 * rows, 2 * shape.k)) for rows in (shape.m, shape.n))
        expected = a @ b.T
        expected[shape.m :, shape.n :] += 0.5
        function = product(kernel, shape, vulkan_limits.subgroup_size, trusted=trusted)
        assert_same(function(*(x.astype(DTYPES[shape.operands]) for x in (a, b))), expected)


# Each subgroup has a matrix of its own. Sums become halves in workgroup memory, and then the next product's operand.
ELEMENTS = """
alias Sum = sum_matrix<f32, ${M}, ${N}>;
var<workgroup> sums: array<vec4f, ${2 * M * N // 4}>;
var<workgroup> halves: array<f16, ${2 * M * K}>;

fn work(group: i32, thread: i32) {
    let own = subgroupId();
    var x = matrixLoad<Sum>(&a_page0, own * ${M * N}, ${N});
    for (var n = 0; n < matrixLength(x); n++) { x[n] = max(x[n], 0.0); }
    x = -(x * x - 2.0 * x + Sum(f32(own)));
    matrixStoreColumns(&sums, own * ${M * N // 4}, ${M // 4}, x);
    for (var n = subgroupInvocationId(); n < ${M * K}; n += subgroupSize()) {
        halves[own * ${M * K} + n] = f16(n / ${K});
    }
    subgroupBarrier();
    let rows = matrixLoad<left_matrix<f16, ${M}, ${K}>>(&halves, own * ${M * K}, ${K});
    let again = matrixLoadColumns<Sum>(&sums, own * ${M * N // 4}, ${M // 4});
    let y = matrixMultiplyAdd(rows, right_matrix<f16, ${K}, ${N}>(1.0), again);
    matrixStore(&result_page0, own * ${M * N}, ${N}, y);
}
"""


@pytest.mark.gpu
def test_cooperative_elementwise_work_in_two_subgroups(vulkan_limits, kernel):
    require(vulkan_limits, family.COOPERATIVE_MATRIX)
    _, m, n, k = next(shape for shape in vulkan_limits.matrix_shapes if shape.operands == "float16")
    a = small_integers(np.random.default_rng(0), (2, m, n))
    function = kernel(ELEMENTS, sg.Spec(a.shape), threads=2 * vulkan_limits.subgroup_size, M=m, N=n, K=k)
    x = np.maximum(a, 0)
    expected = -(x * x - 2 * x + np.arange(2)[:, None, None]) + k * np.arange(m)[:, None]
    assert_same(function(a), expected.astype(np.float32))


@pytest.mark.validated
def test_a_cooperative_matrix_outside_its_array_is_zero_and_is_not_stored(vulkan_limits, kernel):
    require(vulkan_limits, family.COOPERATIVE_MATRIX)
    _, m, n, _ = vulkan_limits.matrix_shapes[0]
    text = """
    alias Sum = sum_matrix<f32, ${M}, ${N}>;
    fn work(group: i32, thread: i32) {
        var x = matrixLoad<Sum>(&a_page0, 0, ${N});
        x += matrixLoad<Sum>(&a_page0, -${N}, ${N}) + matrixLoad<Sum>(&a_page0, 0, 0x40000000);
        x += matrixLoad<Sum>(&a_page0, arrayLength(&a_page0) - ${M * N - 4}, ${N});
        matrixStore(&result_page0, 0, ${N}, x);
        matrixStore(&result_page0, 0, 0x40000000, Sum(7.0));
    }"""
    a = np.ones((m, n), np.float32)
    assert_same(kernel(text, sg.Spec(a.shape), threads=vulkan_limits.subgroup_size, M=m, N=n)(a), a)


FEATURES = frozenset(
    {family.COOPERATIVE_MATRIX, family.SUBGROUPS, family.NATIVE_FLOAT16, family.NATIVE_BFLOAT16, family.ROUNDS_FLOAT16}
)


@pytest.mark.validated
@pytest.mark.parametrize("shape", [("float16", 16, 16, 16), ("float16", 16, 8, 16), ("bfloat16", 16, 16, 16)])
def test_cooperative_shapes_of_other_devices_give_valid_modules_and_are_refused_elsewhere(kernel, shape):
    operands, m, n, k = shape = MatrixShape(*shape)
    with using("webgpu"):
        specs = [sg.Spec((2 * rows, 2 * k), DTYPES[operands]) for rows in (m, n)]
        shader = only_shader(product(kernel, shape, 32), *specs)
    with pytest.raises(sg.BackendError, match=r"this device has no \w+_matrix"):
        spirv_module(shader, Limits(features=FEATURES, matrix_shapes=(MatrixShape("float16", 8, 8, 8),)))
    with pytest.raises(sg.BackendError, match=r"(?s)line \d+: alias .*can't be used"):
        spirv_module(shader, Limits())
    if not is_recent():
        pytest.skip("this spirv-val is too old for cooperative matrices; that of `make test-mesa26` isn't")
    assert not spirv_errors({spirv_module(shader, Limits(features=FEATURES, matrix_shapes=(shape,))): "product"})


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint32])
def test_vulkans_subgroup_reductions_and_shuffles(vulkan_limits, kernel, dtype):
    require(vulkan_limits, family.SUBGROUPS)
    text = """
    fn work(group: i32, thread: i32) {
        let lane = subgroupInvocationId();
        let i = subgroupId() * subgroupSize() + lane;
        let x = a_at(i);
        let results = array(
            subgroupAdd(vec2(x)).y, subgroupMin(x), subgroupMax(x), subgroupInclusiveAdd(x), subgroupExclusiveAdd(x),
            subgroupShuffle(x, 1), subgroupShuffleXor(x, 1u), ${T}(subgroupOr(lane)), ${T}(subgroupCount()));
        for (var n = 0; n < 9; n++) { store(n * ${THREADS} + i, results[n]); }
    }"""
    size = vulkan_limits.subgroup_size
    a = small_integers(np.random.default_rng(0), (2, size), dtype)
    reduced = [function(a, axis=1, keepdims=True) for function in (np.sum, np.min, np.max)]
    expected = [*reduced, a.cumsum(1), a.cumsum(1) - a, a[:, 1:2], a[:, np.arange(size) ^ 1], size - 1, 2]
    actual = kernel(text, sg.Spec((9, 2, size), dtype), threads=2 * size)(a)
    assert_same(actual, np.stack(np.broadcast_arrays(*expected)).astype(dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_atomics_in_workgroup_memory_and_in_the_output(compute_backend, kernel, dtype):
    text = """
    var<workgroup> counts: array<atomic<${T}>, 4>;
    fn work(group: i32, thread: i32) {
        if (thread < 4) { atomicStore(&counts[thread], 100); }
        if (thread < 7) { result_atomic_exchange(thread, 1); }
        workgroupBarrier();
        storageBarrier();
        let x = a_at(thread);
        atomicSub(&counts[x & 3], 1);
        result_atomic_add(4, x);
        result_atomic_min(5, x);
        result_atomic_max(6, x);
        workgroupBarrier();
        if (thread < 4) { result_atomic_xor(thread, atomicLoad(&counts[thread])); }
    }"""
    a = np.random.default_rng(0).integers(-50, 50, 64).astype(dtype)
    expected = [*((100 - np.bincount(a & 3)) ^ 1), a.sum(dtype=dtype) + 1, min(a.min(), 1), a.max()]
    assert_same(kernel(text, sg.Spec(7, dtype), threads=64)(a), np.array(expected).astype(dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("name", DTYPES)
def test_octets_of_halves(compute_backend, kernel, name):
    text = """
    fn block(n: i32) {
        let words = a_octet(n);
        store_octet(n, unpack_${RESULT.name}(words.zw) + a_at(8 * n + 5), a_quad(2 * n));
    }"""
    a = np.arange(40).reshape(5, 8).astype(DTYPES[name])
    actual = kernel(text, sg.Spec(a.shape, a.dtype), unit="block", count=5, threads=64)(a)
    assert_same(actual, np.concatenate([a[:, 4:] + a[:, 5:6], a[:, :4]], axis=1))


@pytest.mark.gpu
def test_halves_are_rounded_to_nearest_even(compute_backend, kernel):
    """Every half, every tie between two, and the floats next to each tie."""
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    a = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e-40, 1e30, np.inf]])
    a = a.astype(np.float32)
    text = "fn value(i: i32) -> u32 { return pack_halves(vec2f(a_at(i), round_to_half(negative_f(a_at(i))))); }"
    with np.errstate(over="ignore"):
        expected = np.stack([a, -a], axis=1).astype(np.float16).view(np.uint32)[:, 0]
    assert_same(kernel(text, sg.Spec(a.size, np.uint32), unit="value", count=None, threads=64)(a), expected)


@pytest.mark.gpu
def test_a_second_plane(compute_backend, scratch_registry):
    text = "fn block(n: i32) { store(n, x_at(n) + 1.0); second_store(n, 2.0 * x_at(n)); }"
    both = Primitive("both", lambda _, x: [x, x], several_outputs=True)
    gpu_kernel(both)(lambda call, x: dispatch_planes(call, text, {"x": x}, {}, unit="block", planes=2))
    first, second = sg.jit(lambda x: [-y for y in apply(both, None, x)])(sg.arange(300.0))
    assert first.tolist() == [-n - 1 for n in range(300)] and second.tolist() == [-2 * n for n in range(300)]
