"""A model's free axes need no new trace: not in shape arithmetic, and not after a split."""

import numpy as np
import pytest

import shadergrad as sg
from tests.onnx import real_models
from tests.onnx.building import assert_agree, assert_like_runtime, floats, parsed, results, runtime
from tests.support import counting, using

SHAPES = [(2, 6), (5, 9), (3, 3), (7, 4)]
SIZES = "shape = Shape(x)  n = Gather(shape, zero)  m = Gather(shape, one)"
CONSTANTS = {
    "zero": np.int64(0), "one": np.int64(1), "two": np.int64(2), "first": np.int64([0]), "second": np.int64([1]),
    "rest": np.int64([-1]), "end": np.int64([2**63 - 1]), "ratio": np.float32(1.5), "empty": np.float32([]),
    "ids": np.arange(20, dtype=np.int64), "lead": np.int64([1, 1]), "both": np.int64([0, 1]),
}  # fmt: skip
BODIES = {
    "reshape": "a = Mul(n, m)  b = Unsqueeze(a, first)  c = Concat<axis=0>(second, b, rest)  y = Reshape(x, c)",
    "positions": "a = Unsqueeze(m, first)  b = Slice(ids, first, a)  c = Cast<to=1>(b)  y = Add(x, c)",
    "range": "a = Add(n, m)  b = Range(n, a, one)  c = Cast<to=1>(b)  y = Mul(x, c)",
    "scale": "a = Cast<to=1>(m)  b = Sqrt(a)  c = Div(ratio, b)  y = Mul(x, c)",
    "expand": """a = Concat<axis=0>(rest, shape)  b = Shape(a)  c = ConstantOfShape<value=int64[1]{1}>(b)
        d = Equal(a, rest)  e = Where(d, c, a)  y = Expand(x, e)""",
    "pad": """a = Mod(shape, two)  b = Sub(shape, second)  c = Concat<axis=0>(a, b)
        d = Slice(c, rest, ids_end, first, rest)  y = Pad(x, d)""",
    "slice": "a = Div(shape, two)  b = Concat<axis=0>(end, end)  y = Slice(x, a, b, both)",
    "resize": """a = Cast<to=1>(shape)  b = Mul(a, ratio)  c = Floor(b)  d = Cast<to=7>(c)  e = Concat<axis=0>(lead, d)
        f = Unsqueeze(x, both)  y = Resize<mode="linear">(f, empty, empty, e)""",
    "count": "a = ReduceProd(shape)  b = Max(a, two)  c = Min(b, end)  y = ConstantOfShape<value=float[1]{2}>(c)",
    "sizes as data": "a = Size(x)  b = Add(shape, a)  y = Cast<to=1>(b)",
    "top k": "a = Sub(m, one)  b = Unsqueeze(a, first)  y, where = TopK(x, b)",
}


def traces_of(model, all_feeds):
    with counting() as change:
        assert_like_runtime(model, *all_feeds)
    return change.traces


def model_of(body):
    text = f"g (float[n, m] x) => (float y) {{ {SIZES}  {body} }}"
    model = parsed(text, ids_end=np.int64([-(2**63)]), **CONSTANTS)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


@pytest.mark.parametrize("name", BODIES)
def test_shape_arithmetic_takes_one_trace(backend, name):
    assert traces_of(model_of(BODIES[name]), [{"x": floats(*shape)} for shape in SHAPES]) == 1


def test_arithmetic_that_has_no_rule_takes_a_trace_for_each_size(backend):
    model = model_of("a = Pow(shape, two)  y = ConstantOfShape<value=float[1]{2}>(a)")
    assert traces_of(model, [{"x": floats(*shape)} for shape in SHAPES * 2]) == len(SHAPES)


@pytest.mark.parametrize(
    ("body", "parts"),
    [
        ("a = Greater(x, ratio0)  b = NonZero(a)  c = Transpose(b)  d = GatherND(x, c)  y = Softmax(d)", 2),
        ("a = Abs(x)  b = ReduceSum<keepdims=0>(a)  c = Cast<to=7>(b)  d = Range(zero, c, one)  e = Add(d, n)"
         "  y = Cast<to=1>(e)", 3),
    ],
)  # fmt: skip
def test_the_parts_after_a_split_are_traced_once(backend, body, parts):
    model = model_of(f"ratio0 = Neg(ratio)  {body}")
    assert traces_of(model, [{"x": floats(*shape)} for shape in SHAPES]) == parts


def test_a_cache_that_grows_from_nothing(backend):
    model = parsed(
        """g (float[1, 2, new, 8] x, float[1, 2, old, 8] past) => (float[1, 2, new, 8] y, float[1, 2, all, 8] present) {
            present = Concat<axis=2>(past, x)  keys = Transpose<perm=[0, 1, 3, 2]>(present)
            scores = MatMul(x, keys)  weights = Softmax(scores)  y = MatMul(weights, present) }"""
    )
    feeds = [{"x": floats(1, 2, 1 if old else 3, 8), "past": floats(1, 2, old, 8)} for old in (0, *range(3, 12))]
    assert traces_of(model, feeds) == 2


def test_the_size_limit_holds_at_every_size(backend):
    model = sg.onnx.load(model_of("t = Transpose(x)  y = MatMul(x, t)"), max_tensor_bytes=4000)
    assert model.run({"x": floats(3, 2)})["y"].shape == (3, 3)
    with pytest.raises(MemoryError, match="max_tensor_bytes"):
        model.run({"x": floats(40, 2)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("MiniLM", [(1, length) for length in range(3, 513)]),
        ("text detector", [(1, 3, 32 * (4 + n % 7), 32 * (3 + n)) for n in range(30)]),
    ],
    ids=["MiniLM", "text detector"],
)
def test_a_published_model_is_traced_once(name, shapes):
    with using("webgpu"), counting() as change:
        model = sg.onnx.load(real_models.MODELS[name][0]())
        for shape in shapes:
            model.precompile({item.name: shape for item in model.inputs}).wait()
    assert change.traces == 1


@pytest.mark.slow
def test_a_voice_is_traced_only_for_its_first_sentence():
    path = real_models.from_hub("rhasspy/piper-voices", "en/en_US/john/medium/en_US-john-medium.onnx")
    rng, traces = np.random.default_rng(0), []
    with using("cpu"):
        model, reference = sg.onnx.load(path), runtime(path)
        for length in rng.permutation(np.arange(10, 40)):
            # The two zeros turn its noise off.
            feeds = {"input": rng.integers(1, 100, (1, length)), "input_lengths": np.array([length])}
            feeds["scales"] = np.float32([0, 1, 0])
            with counting() as change:
                assert_agree(results(model, feeds), reference(feeds), 2e-3)
            traces.append(change.traces)
    assert not any(traces[1:])
