"""If, Loop and Scan as single nodes of one trace, and the bodies that can't be."""

import numpy as np
import pytest

import shadergrad as sg
from tests.onnx import samples
from tests.onnx.building import assert_agree, assert_like_runtime, floats, parsed, results, runtime
from tests.onnx.real_models import from_hub
from tests.support import GPU_BACKENDS, assert_close, counting, only_on, using

GROWING = parsed(
    """g (float[3] x, int64 most) => (y) {
    y = Loop (most, yes, x) <body = b (int64 i, bool going, float[3] v) => (bool again, float[3] w) {
        index = Cast <to = 1> (i)
        grown = Add (v, v)
        w = Add (grown, index)
        seen = ReduceMax <keepdims = 0> (w)
        again = Less (seen, limit)
    }>
}""",
    yes=True,
    limit=np.float32(100),
)
GUARDED = parsed(
    """g (float[3] x, int64 i) => (y) {
    inside = Less (i, three)
    y = If (inside) <
        then_branch = t () => (float a) { a = Gather (x, i) },
        else_branch = e () => (float b) { b = ReduceSum <keepdims = 0> (x) }
    >
}""",
    three=np.int64(3),
)
APPENDING = parsed(
    """g (float[N] x) => (y) {
    shape = Shape (x)
    count = Gather (shape, first)
    y = Loop (count, yes, x) <body = b (int64 i, bool going, float[A] v) => (bool again, float[B] w) {
        again = Identity (going)
        w = Concat <axis = 0> (v, x)
    }>
}""",
    first=np.int64(0),
    yes=True,
)


@pytest.mark.parametrize("name", ["Loop", "Scan"])
@only_on("cpu", slow=GPU_BACKENDS)
def test_a_free_length_takes_one_trace(backend, name):
    model = samples.COUNTED if name == "Loop" else samples.SCANS
    feeds = [{"x": floats(n, 3) if name == "Loop" else floats(3, n)} for n in (4, 9, 2)]
    with counting() as counts:
        assert_like_runtime(model, *feeds)
    assert counts.traces == 1


@pytest.mark.parametrize(
    ("model", "name", "values"), [(GROWING, "most", (0, 2, 50)), (GUARDED, "i", (7, 1))], ids=["Loop", "If"]
)
@only_on("cpu", slow=GPU_BACKENDS)
def test_a_condition_on_data_does_not_split_the_graph(backend, model, name, values):
    loaded, reference = sg.onnx.load(model), runtime(model)
    enclosed = sg.jit(lambda feeds: loaded.run(feeds)["y"])
    for value in values:
        feeds = {"x": np.float32([1, 2, 3]), name: np.array(value, np.int64)}
        assert_agree([enclosed(feeds).numpy()], reference(feeds))


def test_a_body_that_changes_shapes_is_still_unrolled(backend):
    assert_like_runtime(APPENDING, {"x": floats(2)}, {"x": floats(3)})


def test_a_long_loop_has_a_gradient_and_a_batch():
    with sg.options(device="cpu"):
        model, x = sg.onnx.load(samples.SCANS), floats(2, 3, 600)
        gradients = sg.jit(sg.vmap(sg.grad(lambda x: model.run({"x": x})["y"].sum())))(x)
        assert_close(gradients, np.ones_like(x))


def test_half_precision_keeps_its_own_way():
    with sg.options(device="cpu"):
        feeds = {"x": floats(5, 3)}
        assert_agree(
            results(sg.onnx.load(samples.COUNTED, precision="float16"), feeds), runtime(samples.COUNTED)(feeds), 2e-3
        )


@pytest.mark.slow
def test_kokoro_needs_no_trace_for_a_new_sentence():
    def feeds(*phonemes):
        """Spoken fast, since the time goes into making the samples."""
        return {"input_ids": np.int64([[0, *phonemes, 0]]), "style": floats(1, 256) / 20, "speed": np.float32([4])}

    path, world = from_hub("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"), feeds(65, 156, 87, 158, 54, 46, 4)
    with using("cpu"):
        expected = results(path, world)
        model = sg.onnx.load(path)
        (hello,) = results(model, feeds(50, 83, 54, 156, 57))
        with counting() as counts:
            assert_agree(results(model, world), expected)
    assert counts.traces == 0
    assert hello.shape != expected[0].shape
