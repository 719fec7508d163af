"""Weights of a few bits: their values are ONNX Runtime's, and they stay small on the device."""

import gc
import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto

import shadergrad as sg
from tests.onnx.building import (
    assert_agree,
    assert_like_runtime,
    floats,
    in_turn,
    integers,
    parsed,
    results,
    runtime,
    single,
)
from tests.onnx.cases import all_cases, run_case
from tests.support import assert_close, assert_same, counting, using

f32, u8, i8 = np.float32, np.uint8, np.int8
int4, uint4 = ml_dtypes.int4, ml_dtypes.uint4


def node(operator, *inputs, **settings):
    return single(operator, *inputs, domain="com.microsoft", **settings)


def steps(*shape):
    return floats(*shape) / 50


def nibbles(dtype, *shape):
    return (integers(i8 if dtype == int4 else u8, *shape) >> 4).astype(dtype)


@pytest.mark.parametrize(("zeros", "expected"), [(u8([[0x21, 0x03], [0x54, 0x06]]), [324, 144]), (None, [-40, -40])])
def test_a_last_block_and_a_last_byte_of_zero_points_that_are_half_used(backend, zeros, expected):
    inputs = np.ones((1, 35), f32), np.full((2, 3, 8), 0xA5, u8), f32([1, 2, 4] * 2), zeros
    assert_same(results(*node("MatMulNBits", *inputs, K=35, N=2, block_size=16, bits=4))[0], f32([expected]))


def few_bits(bits=4, zeros=None, groups=None, bias=None, depth=80, block=32, a=(2, 3), fed=1):
    blocks = -(-depth // block)
    points = {None: None, "packed": integers(u8, 40, -(-blocks * bits // 8)), "floats": floats(40, blocks) + 3}[zeros]
    inputs = floats(*a, depth), integers(u8, 40, blocks, block * bits // 8), steps(40, blocks), points, groups, bias
    return node("MatMulNBits", *inputs, K=depth, N=40, bits=bits, block_size=block, fed=fed)


def bnb4(kind, depth, block=64, width=None, **settings):
    inputs = floats(2, width or depth), integers(u8, (depth * 33 + 1) // 2), np.abs(steps(-(-depth * 33 // block)))
    return node("MatMulBnb4", *inputs, K=depth, N=33, block_size=block, quant_type=kind, **settings)


IDS = np.int64([[3, -1], [0, 17]])


def look_up(data, scales, zeros=None, ids=IDS, **settings):
    model, _ = node("GatherBlockQuantized", data, ids, scales, zeros, block_size=16, fed=0, **settings)
    del model.graph.initializer[1]
    model.graph.input.append(onnx.helper.make_tensor_value_info("x1", TensorProto.INT64, ids.shape))
    return model, {"x1": ids}


def graph(nodes, x, **weights):
    kind = "int64" if x.dtype == np.int64 else "float"
    return parsed(f"g ({kind}{list(x.shape)} x) => (y) {{ {nodes} }}", **weights), {"x": x}


def unpacking(then, x, codes, scale, zero=None, attributes=""):
    given = {"w": codes, "s": scale} | ({} if zero is None else {"z": zero})
    return graph(f"d = DequantizeLinear {attributes} ({', '.join(given)}) {then}", x, **given)


X, PRODUCT, LOOK_UP = floats(2, 40), "y = MatMul (x, d)", "y = Gather (d, x)"
BLOCKS = "<axis = {}, block_size = 16>".format
DYNAMIC = "q, s, z = DynamicQuantizeLinear (x) p = MatMulInteger (q, w, z, zero) y = Cast <to = 1> (p)"
DYNAMIC_CONVOLUTION = DYNAMIC.replace("MatMulInteger", "ConvInteger <pads = [1, 1]>")
SHUFFLED = np.random.default_rng(0).permutation(80).astype(np.int32)

CASES = {
    "4 bits": few_bits(),
    "4 bits with zero points and a bias": few_bits(4, "packed", bias=floats(40), a=()),
    "4 bits with float zero points": few_bits(4, "floats", block=16),
    "4 bits in one block": few_bits(4, "packed", block=128),
    "2 bits": few_bits(2, "packed", block=16),
    "8 bits": few_bits(8),
    "8 bits with zero points": few_bits(8, "packed"),
    "columns in GPTQ's order": few_bits(4, "floats", SHUFFLED // 16, block=16),
    "columns in any groups": few_bits(4, None, SHUFFLED % 4, block=16),
    "fed bits": few_bits(4, "packed", fed=4),
    "FP4": bnb4(0, 96),
    "NF4": bnb4(1, 128, 32),
    "NF4 of an odd width": bnb4(1, 37),
    "a table of int4": look_up(nibbles(int4, 40, 40), steps(40, 3)),
    "a table of uint4": look_up(nibbles(uint4, 40, 40), steps(40, 3), nibbles(uint4, 40, 3)),
    "a table in bytes": look_up(integers(u8, 50, 24), steps(50, 3), integers(u8, 50, 2)),
    "a table of 8 bits": look_up(integers(u8, 40, 32), steps(40, 2), bits=8, ids=np.int64([3, 40, -41])),
    "a table along its blocks": look_up(nibbles(int4, 2, 20, 3), steps(2, 2, 3), nibbles(int4, 2, 2, 3), gather_axis=1),
    "a table of three axes": look_up(integers(u8, 20, 2, 8), steps(20, 2, 2), quantize_axis=2, bits=2),
    "a product by one scale": unpacking(PRODUCT, X, integers(i8, 40, 30), f32(0.1), i8(-3)),
    "a product by columns": unpacking(PRODUCT, X, integers(u8, 40, 30), steps(30), integers(u8, 30)),
    "a product by rows": unpacking(PRODUCT, X, integers(u8, 40, 30), steps(40), None, "<axis = 0>"),
    "a product in blocks": unpacking(PRODUCT, X, nibbles(int4, 40, 30), steps(3, 30), nibbles(int4, 3, 30), BLOCKS(0)),
    "a product across blocks": unpacking(PRODUCT, X, nibbles(uint4, 40, 30), steps(40, 2), None, BLOCKS(1)),
    "a Gemm": unpacking("y = Gemm <transB = 1> (x, d)", X, nibbles(uint4, 31, 40), steps(31, 3), None, BLOCKS(1)),
    "a look-up by rows": unpacking(LOOK_UP, IDS, integers(i8, 40, 30), steps(40), integers(i8, 40), "<axis = 0>"),
    "a look-up by columns": unpacking(LOOK_UP, IDS, integers(i8, 40, 30), steps(30)),
    "a look-up across blocks": unpacking(LOOK_UP, IDS, integers(i8, 40, 30), steps(3, 30), None, BLOCKS(0)),
    "a look-up in a transpose": unpacking(
        "t = Transpose (d) y = Gather <axis = 1> (t, x)", IDS, integers(i8, 40, 30), steps(30)
    ),
    "a cast": graph(f"d = Cast <to = 1> (w) {PRODUCT}", X, w=integers(i8, 40, 30)),
    "a cast, a zero point and a scale": graph(
        f"c = Cast <to = 1> (w) e = Sub (c, z) d = Mul (s, e) {PRODUCT}", X, w=integers(u8, 40, 30),
        z=f32(7.5), s=steps(30),
    ),
    "an integer product": graph(DYNAMIC, X, w=integers(u8, 40, 30), zero=integers(u8, 30)),
    "an integer convolution": graph(DYNAMIC_CONVOLUTION, floats(2, 8, 9), w=integers(u8, 12, 8, 3), zero=u8(120)),
    "rounding to int4": graph(
        "q = QuantizeLinear (x, s, z) t = Transpose (q) y = DequantizeLinear (t, s, z)", X, s=f32(0.1),
        z=np.array(2, int4),
    ),
    "rounding to uint4 in blocks": graph(
        f"q = QuantizeLinear {BLOCKS(1)} (x, s, z) y = DequantizeLinear {BLOCKS(1)} (q, s, z)",
        X, s=np.abs(steps(2, 3)) + f32(0.1), z=nibbles(uint4, 2, 3),
    ),
}  # fmt: skip


def check(name):
    model, feeds = CASES[name]
    # ONNX Runtime's optimiser would round the activations to 8 bits.
    expected, loaded = runtime(model, optimises=False)(feeds), sg.onnx.load(model)
    assert_agree(results(loaded, feeds), expected)
    return loaded, feeds, expected


@pytest.mark.parametrize("name", CASES)
def test_on_the_cpu_and_after_a_pickle(name):
    with using("cpu"):
        loaded, feeds, expected = check(name)
        assert_agree(results(pickle.loads(pickle.dumps(loaded)), feeds), expected)


@pytest.mark.slow
@pytest.mark.parametrize(("gpu", "name"), in_turn(CASES))
def test_on_a_gpu(gpu, name):
    with using(gpu):
        check(name)


def test_two_forms_that_onnx_runtime_s_cpu_kernels_get_wrong(backend):
    """They misread packed zero points beside `g_idx`, and ignore `transB`. So its answers for plain forms serve."""
    plain, feeds = few_bits(4, "packed", block=16)
    assert_agree(results(*few_bits(4, "packed", np.arange(80, dtype=np.int32) // 16, block=16)), runtime(plain)(feeds))
    (forward, feeds), (backward, given) = bnb4(1, 64), bnb4(1, 64, width=33, transB=0)
    product = runtime(forward)(feeds)[0] @ given["x0"].T
    assert_close(feeds["x0"] @ results(backward, given)[0].T, product)


def test_onnx_s_cases_of_narrow_integers():
    def is_about_them(case):
        return any(word in case.name.lower() for word in ("int4", "int2")) and "float8" not in case.name.lower()

    with using("cpu"):
        outcomes = {case.name: run_case(case) for case in all_cases().values() if is_about_them(case)}
    assert len(outcomes) > 40 and {name: x for name, x in outcomes.items() if x[0] != "passed"} == {}


def test_a_narrow_value_that_would_lose_its_width_is_refused():
    nodes = "l = SequenceConstruct (z) w = SequenceAt (l, first) y = QuantizeLinear (x, s, w)"
    with pytest.raises(sg.onnx.UnsupportedError, match="SequenceConstruct with integers of under 8 bits"):
        sg.onnx.load(graph(nodes, X, s=f32(1), z=np.array(2, int4), first=0)[0])


def test_a_quantised_weight_that_is_also_an_input_may_be_fed(backend):
    model, feeds = unpacking(PRODUCT, X, integers(i8, 40, 30), f32(0.1))
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", TensorProto.INT8, (40, 30)))
    assert_like_runtime(model, feeds, feeds | {"w": integers(i8, 30, 40).reshape(40, 30)})


@pytest.mark.slow
def test_half_precision_rounds_around_packed_weights_but_not_sums_of_integers(backend):
    model, feeds = few_bits(4, "packed", bias=floats(40))
    assert_agree(results(sg.onnx.load(model, precision="float16"), feeds), runtime(model)(feeds), 2e-3)
    nodes = "q, s, z = DynamicQuantizeLinear (x) p = MatMulInteger (q, w, z) c = Cast <to = 1> (p) y = MatMul (c, v)"
    model, feeds = graph(nodes, X, w=integers(u8, 40, 30), v=floats(30, 2))
    assert_agree(results(sg.onnx.load(model, precision="float16"), feeds), runtime(model)(feeds))


def test_gradients_pass_through_packed_weights():
    model, feeds = few_bits(4, "packed", a=(80,))
    with using("cpu"):
        loaded = sg.onnx.load(model)
        weights = loaded.run({"x0": np.eye(80, dtype=f32)})["y0"].numpy()
        gradient = sg.grad(lambda x: loaded.run({"x0": x})["y0"].sum())
        for function in (gradient, sg.jit(gradient)):
            assert_close(function(sg.asarray(feeds["x0"])), np.tile(weights.sum(1), (80, 1)))


WIDE, TIED = floats(1, 512), "e = Gather (d, x) t = Transpose (d) y = MatMul (e, t)"
SPLIT = "n = NonZero (x) c = Cast <to = 1> (n) m = ReduceMax (c) r = Mul (x, m) y = MatMul (r, d)"
CONVOLUTION = "r = Reshape (x, shape) d = DequantizeLinear <axis = 0> (w, s) y = Conv (r, d)"
SMALL = {
    "int4 in a product": lambda: unpacking(
        PRODUCT, WIDE, nibbles(int4, 512, 512), steps(8, 512), None, "<axis = 0, block_size = 64>"
    ),
    "a tied table": lambda: unpacking(TIED, IDS, integers(i8, 512, 512), steps(512), None, "<axis = 0>"),
    "after a split": lambda: unpacking(SPLIT, WIDE, integers(i8, 512, 512), steps(512)),
    "scales that no kernel takes": lambda: unpacking(
        PRODUCT, WIDE, integers(i8, 512, 512), steps(512, 32), None, BLOCKS(1)
    ),
    "an integer product": lambda: graph(DYNAMIC, WIDE, w=integers(u8, 512, 512), zero=u8(3)),
    "an integer convolution": lambda: graph(
        DYNAMIC_CONVOLUTION, floats(1, 256, 2), w=integers(u8, 512, 256, 3), zero=u8(3)
    ),
    "one that stays an integer": lambda: graph(
        "q = Cast <to = 2> (x) y = MatMulInteger (q, w)", np.abs(WIDE), w=integers(u8, 512, 512)
    ),
    "a filter": lambda: graph(CONVOLUTION, WIDE, shape=[1, 128, 2, 2], w=integers(i8, 512, 128, 2, 2), s=steps(512)),
}  # fmt: skip


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_the_device_holds_no_more_than_the_file(gpu_backend, name):
    model, feeds = SMALL[name]()
    loaded, expected = sg.onnx.load(model), runtime(model, optimises=False)(feeds)
    gc.collect()
    with counting() as change:
        assert_agree(results(loaded, feeds), expected)
        gc.collect()
    assert change.bytes_in_use < 1.15 * model.ByteSize()
