"""Shape arithmetic, free sizes, the splits where a shape depends on data, and control flow."""

import numpy as np
import pytest

import shadergrad as sg
from tests.onnx.building import assert_agree, assert_like_runtime, floats, parsed, results, runtime
from tests.onnx.samples import BRANCHES, CACHED, COMPUTED, COUNTED, FOLDS, SCANS, SELECTS, WHILE
from tests.support import assert_close, counting, kernels_run


def test_shape_arithmetic_leaves_no_launch(backend):
    feeds = [{"x": floats(*shape, 6)} for shape in ((1, 1), (2, 5), (3, 0))]
    model = assert_like_runtime(FOLDS, *feeds[:2])
    assert model.run(feeds[2])["y"].shape == (3, 0, 2, 3)
    with counting() as change:
        model.run(feeds[1])
    assert (change.launches, change.downloads, change.fallbacks, change.forwarded) == (1, 0, 0, 0)


@pytest.mark.gpu
def test_the_parts_around_a_split_are_fused_replays(gpu_backend):
    feeds = [{"x": floats(size) * scale} for size, scale in ((40, 2), (40, 3), (9, 0))]
    model = assert_like_runtime(SELECTS, *feeds)
    with counting() as change:
        _, names = kernels_run(model.run, feeds[0])
    assert names[0] == "multiply+subtract" and not {"sqrt", "negative", "exp"} & set(names)
    assert (change.downloads, change.programs_compiled, change.fallbacks) == (1, 0, 0)


def test_computed_range_reshape_and_count(backend):
    feeds = [
        {"x": np.float32([0.5, top, 1, 0, -1, 1.5]), "step": np.array(step)} for top, step in ((2, 1), (3, 2), (6, 4))
    ]
    assert_like_runtime(COMPUTED, *feeds)


def test_a_new_position_does_not_trace_what_follows_again(backend, monkeypatch):
    model, reference = assert_like_runtime(CACHED, {"x": floats(2), "start": np.array([0])}), runtime(CACHED)
    monkeypatch.setattr(sg, "tanh", None)
    for start in (3, 5):
        feeds = {"x": floats(2), "start": np.array([start])}
        assert_agree(results(model, feeds), reference(feeds))


def test_a_branch_on_data_with_a_split_inside(backend):
    inputs = ([1, -2, 3], [1, -2, -3], [-1, -1, -1], [0.5, 0.5])
    assert_like_runtime(BRANCHES, *({"x": np.float32(x)} for x in inputs))


def test_a_loop_that_ends_on_data(backend):
    feeds = [{"x": np.float32([1, x, 0]), "most": np.array(most)} for x, most in ((2, 100), (40, 100), (2, 3), (2, 0))]
    assert_like_runtime(WHILE, *feeds)


def test_a_counted_loop_reads_nothing_back(backend):
    model = assert_like_runtime(COUNTED, {"x": floats(4, 3)}, {"x": floats(400, 3)})
    with counting() as change:
        model.run({"x": floats(4, 3)})
    assert change.downloads == 0
    assert_close(sg.jit(lambda x: model.run({"x": x})["y"])(floats(4, 3)), runtime(COUNTED)({"x": floats(4, 3)})[0])


def test_scan_along_any_axis_in_either_direction(backend):
    assert_like_runtime(SCANS, {"x": floats(3, 4)}, {"x": floats(3, 1)})


def test_a_split_under_jit_says_why(backend):
    model = sg.onnx.load(SELECTS)
    with pytest.raises(sg.TracingError, match="NonZero"):
        sg.jit(lambda x: model.run({"x": x}))(floats(5))


def test_gradients_pass_through_a_model(backend):
    model, x = sg.onnx.load(FOLDS), floats(2, 3, 6)
    assert_close(sg.grad(lambda x: model.run({"x": x})["y"].sum())(sg.asarray(x)), (x > 0).astype(np.float32))


def test_a_fed_index_out_of_range_raises(either_placement):
    model = sg.onnx.load(parsed("g (int64[2] i) => (y) { y = Gather (table, i) }", table=floats(3)))
    model.run({"i": np.array([-3, 2])})
    with pytest.raises(IndexError, match="3 is out of range"):
        model.run({"i": np.array([0, 3])})


def test_fed_data_is_never_computed_on_the_host(gpu_backend):
    text = "g (int64[2] x, int64 n) => (a, b) { a = Add (x, x) b = Range (zero, n, one) }"
    model = sg.onnx.load(parsed(text, zero=np.int64(0), one=np.int64(1)))
    with sg.profile() as profile:
        outputs = model.run({"x": np.array([1, 2]), "n": np.array(3)})
    assert [value.tolist() for value in outputs.values()] == [[2, 4], [0, 1, 2]]
    assert {"add", "iota"} <= {name for kernel in profile.kernels for name in kernel.name.split("+")}
    assert "cpu" not in {kernel.backend for kernel in profile.kernels}
