"""What may be rounded to float16, under `precision="float16"` and in float16 files."""

import numpy as np
import pytest

import shadergrad as sg
from tests.onnx.building import assert_agree, floats, parsed, results, runtime
from tests.support import assert_close, assert_same, counting, kernels_run

pytestmark = pytest.mark.gpu

LEAST = np.finfo(np.float32).min
VALUES = np.float32([[1, 2], [3, 4]])


def narrowed(text, feeds, **weights):
    return results(sg.onnx.load(parsed(text, **weights), precision="float16"), feeds)[0]


def halves(**arrays):
    return {name: np.asarray(x, np.float16) for name, x in arrays.items()}


@pytest.mark.parametrize("is_fed", [False, True])
def test_wholly_masked_row(backend, is_fed):
    text = f"""g (float[1, 2] x {", float[1, 2] mask" * is_fed}) => (y) {{
        s = MatMul (x, v) m = Add (s, mask) r = Reshape (m, shape) p = Softmax (r) y = MatMul (p, v)
    }}"""
    feeds, weights = {"x": VALUES[:1]}, {"v": VALUES, "shape": [1, 1, 2]}
    (feeds if is_fed else weights)["mask"] = np.full((1, 2), LEAST)
    assert narrowed(text, feeds, **weights).tolist() == [[[2, 3]]]


def test_wholly_masked_row_in_a_file(backend):
    model = parsed("g (float16[2] x, float16[2] mask) => (y) { s = Add (x, mask) y = Softmax (s) }")
    assert_same(results(model, halves(x=[-32, -32], mask=[-65504, -65504]))[0], np.float16([0.5, 0.5]))


@pytest.mark.parametrize("width", [2, 8])
def test_single_precision_mask_on_half_precision_attention(backend, width):
    q, v = np.ones((1, width), np.float16), np.tile(VALUES, width // 2).astype(np.float16)
    y = sg.nn.scaled_dot_product_attention(q, v, v, np.full((1, 2), -1e9, np.float32))
    assert_same(y, np.tile(np.float16([[2, 3]]), width // 2))


MEAN_SQUARES = {
    "power": "s = Pow (x, two) m = ReduceMean (s)",
    "product": "s = Mul (x, x) m = ReduceMean (s)",
    "reshaped": "s = Mul (x, x) t = Transpose (s) m = ReduceMean (t)",
    "sum": "s = ReduceSumSquare (x) m = Div (s, four)",
    "dot": "t = Transpose (x) s = MatMul (x, t) m = Div (s, four)",
    "einsum": 's = Einsum <equation = "ij,ij->i"> (x, x) m = Div (s, four)',
    "averaging matrix": "s = Mul (x, x) m = MatMul (s, quarters)",
    "pool": "s = Mul (x, x) u = Unsqueeze (s, zero) p = AveragePool <kernel_shape = [4]> (u) m = Squeeze (p, zero)",
}


@pytest.mark.parametrize("spelling", MEAN_SQUARES)
def test_squares_do_not_overflow(backend, spelling):
    body = f"x = MatMul (fed, eye) {MEAN_SQUARES[spelling]} e = Add (m, eps) r = Sqrt (e) y = Div (x, r)"
    weights = {"two": 2, "four": 4, "eps": 1e-5, "quarters": np.full((4, 1), 0.25), "eye": np.eye(4)}
    for dtype, name, precision in ((np.float16, "float16", "float32"), (np.float32, "float", "float16")):
        typed = {key: np.asarray(x, dtype) for key, x in weights.items()}
        model = sg.onnx.load(
            parsed(f"g ({name}[1, 4] fed) => (y) {{ {body} }}", zero=[0], **typed), precision=precision
        )
        assert_agree(results(model, {"fed": dtype([[400, 0, 0, 0]])}), [dtype([[2, 0, 0, 0]])], 1e-6)


@pytest.mark.parametrize("position", [np.int64, np.float32])
@pytest.mark.parametrize("angle", ["a = MatMul (w, p)", "b = MatMul (w, p) c = Transpose (b) a = MatMul (c, w)"])
def test_positions_keep_their_digits(backend, position, angle):
    name = "int64" if position is np.int64 else "float"
    text = f"g ({name}[1, 1] n) => (y) {{ p = Cast <to = 1> (n) {angle} y = Cos (a) }}"
    assert_close(narrowed(text, {"n": position([[3001]])}, w=np.float32([[1]])), [[np.cos(3001)]], 1e-4)


def test_positions_from_a_shape_keep_their_digits_in_a_file(backend):
    text = """g (float16[n] x) => (y) {
        shape = Shape (x) n = Squeeze (shape) i = Range (zero, n, one)
        p = Cast <to = 10> (i) a = Mul (p, rate) y = Sin (a)
    }"""
    (y,) = results(parsed(text, zero=0, one=1, rate=np.float16(0.9)), halves(x=np.zeros(1000)))
    assert_close(y, np.sin(np.arange(1000) * float(np.float16(0.9))), 1e-3)


def test_what_feeds_a_logarithm_does_not_vanish(backend):
    text = "g (float[1, 2] x) => (y) { p = MatMul (x, w) c = Max (p, floor) y = Log (c) }"
    x = np.float32([[1e-9, 3e-10]])
    assert_close(narrowed(text, {"x": x}, w=VALUES, floor=np.float32(1e-20)), np.log(x @ VALUES))


@pytest.mark.parametrize("size", [1e-7, 1e6])
def test_weights_out_of_range_stay_as_they_are(backend, size):
    text = "g (float[2, 2] x) => (y) { p = MatMul (x, w) r = Relu (p) y = MatMul (r, v) }"
    y = narrowed(text, {"x": VALUES}, w=VALUES * np.float32(size), v=VALUES)
    assert_close(y, VALUES @ VALUES @ VALUES * size)


@pytest.mark.parametrize(
    "body",
    [
        "h = Cast <to = 10> (x) y = Cast <to = 1> (h)",
        "h = Cast <to = 10> (x) t = Transpose (h) y = Cast <to = 1> (t)",
        "h = Cast <to = 10> (x) y = Cast <to = 6> (h)",
        "h = Cast <to = 10> (x) y = Cos (h)",
        "h = Cast <to = 10> (x) s = Mul (h, h) y = Cast <to = 1> (s)",
    ],
)
def test_a_stated_cast_rounds_where_the_runtime_does(backend, body):
    model, feeds = parsed(f"g (float[1] x) => (y) {{ {body} }}"), {"x": np.float32([3001])}
    assert_agree(results(model, feeds), runtime(model)(feeds), 1e-6)


BETWEEN_PRODUCTS = {
    "relu": "b = Add (a, bias) h = Relu (b)",
    "gelu": "h = Gelu (a)",
    "elu": "h = Elu (a)",
    "mish": "h = Mish (a)",
    "written-out swish": "n = Neg (a) e = Exp (n) d = Add (e, one) h = Div (a, d)",
    "gate": "g = MatMul (x, w) s = Sigmoid (g) t = Mul (g, s) h = Mul (a, t)",
    "layer norm": "h = LayerNormalization (a, bias)",
    "written-out RMS norm": "s = Mul (a, a) m = ReduceMean (s, last) r = Sqrt (m) i = Reciprocal (r) h = Mul (a, i)",
    "mean": "h = ReduceMean (a, first)",
}


@pytest.mark.costly
@pytest.mark.parametrize("between", BETWEEN_PRODUCTS)
def test_ordinary_weights_take_half_the_memory(gpu_backend, between):
    text = f"g (float[4, 256] x) => (y) {{ a = MatMul (x, w) {BETWEEN_PRODUCTS[between]} y = MatMul (h, v) }}"
    w, v, feeds = floats(256, 256) / 16, floats(256, 256, seed=1) / 16, {"x": floats(4, 256)}
    source = parsed(text, w=w, v=v, bias=floats(256), one=np.float32(1), first=[0], last=[1])
    model = sg.onnx.load(source, precision="float16")
    with counting() as change:
        found = results(model, feeds)
    assert change.bytes_in_use < 1.2 * w.nbytes
    assert_agree(found, runtime(source)(feeds), 3e-3)


@pytest.mark.costly
def test_half_precision_activations_join_their_convolutions(compute_backend):
    body = "a = Conv (x, w, b) r = Relu (a) c = Conv (r, w, b) s = Add (c, r) t = HardSwish (s) y = Conv (t, w)"
    counts = []
    for dtype, name in ((np.float32, "float"), (np.float16, "float16")):
        w, b, x = (array.astype(dtype) for array in (floats(4, 4, 1, 1), floats(4), floats(1, 4, 6, 6)))
        model = sg.onnx.load(parsed(f"g ({name}[1, 4, 6, 6] x) => (y) {{ {body} }}", w=w, b=b))
        model.run({"x": x})
        counts.append(len(kernels_run(model.run, {"x": x})[1]))
    assert counts[0] == counts[1]


def test_a_half_precision_file_has_gradients_under_jit(backend):
    model = sg.onnx.load(parsed("g (float16[2] x) => (y) { s = Mul (x, x) t = ReduceSum (s) y = Sqrt (t) }"))
    gradient = sg.jit(sg.grad(lambda x: model.run({"x": x})["y"].sum()))(np.float16([300, 400]))
    assert_close(gradient, [0.6, 0.8], 1e-3)


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("float", np.float32)])
def test_the_choices_hold_for_every_size(backend, name, dtype):
    text = f"""g ({name}[n, 4] x) => (y) {{
        a = MatMul (x, w) s = Mul (a, a) m = ReduceMean (s, first) r = Sqrt (m) h = Div (a, r) y = MatMul (h, w)
    }}"""
    w = floats(4, 4).astype(dtype)
    model = sg.onnx.load(parsed(text, w=w, first=[0]), precision="float16")
    with counting() as change:
        for rows in (5, 9, 7, 2000):
            x = (300 * floats(rows, 4)).astype(dtype)
            a = x.astype(float) @ w
            assert_close(results(model, {"x": x})[0], a / np.sqrt((a * a).mean(0)) @ w, 3e-3)
    assert change.traces == 1


@pytest.mark.parametrize("update", ["ScatterND (a, rows, b)", "TensorScatter <axis = 1> (a, b)"])
def test_an_update_between_products_stays_in_half_precision(backend, update):
    body = f"a = MatMul (x, v) b = MatMul (row, v) c = {update} y = MatMul (c, v)"
    model = parsed(f"g (float[1, 2, 2] x, float[1, 1, 2] row) => (y) {{ {body} }}", 24, v=VALUES, rows=[[[0, 0]]])
    feeds = {"x": VALUES[None], "row": VALUES[None, 1:]}
    loaded = sg.onnx.load(model, precision="float16")
    results(loaded, feeds)  # which rounds the weight
    (y,), kernels = kernels_run(results, loaded, feeds)
    assert_same(y, VALUES[None, [1, 1]] @ VALUES @ VALUES)
    assert sum("cast" in name for name in kernels) <= 3  # of the two inputs, and of the result
