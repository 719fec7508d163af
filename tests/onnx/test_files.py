"""Files as exporters write them, and files and feeds that are wrong."""

import cProfile
import io
import pstats

import numpy as np
import onnx
import onnx.backend.base
import pytest
from onnx import TensorProto, helper, numpy_helper

import shadergrad as sg
from shadergrad.onnx import backend as standard
from shadergrad.onnx import limits
from shadergrad.onnx.values import _DTYPES
from tests.onnx.building import assert_like_runtime, floats, parsed, results, single
from tests.support import assert_close, assert_same, run_python, using

W, X = floats(4, 300), floats(2, 4)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90405214\n"


@pytest.fixture(autouse=True)
def on_the_cpu():
    with using("cpu"):
        yield


def dense():
    return parsed("g (float[N, 4] x) => (float[N, 300] y) { y = MatMul (x, w) }", w=W)


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model" / "dense.onnx"
    path.parent.mkdir()
    onnx.save(dense(), path, save_as_external_data=True, location="weights.bin")
    return path


def with_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == key).value = value
    path.write_bytes(model.SerializeToString())
    return path


def test_a_path_bytes_or_a_proto(tmp_path, external):
    onnx.save(dense(), tmp_path / "m.onnx")
    for source in (tmp_path / "m.onnx", str(external), dense().SerializeToString(), dense()):
        assert_close(results(source, {"x": X})[0], X @ W)


def test_external_data_in_the_hugging_face_cache(tmp_path, external):
    snapshot = tmp_path / "snapshots" / "abc" / "onnx"
    snapshot.mkdir(parents=True)
    for file in external.parent.rename(tmp_path / "blobs").iterdir():
        (snapshot / file.name).symlink_to(file)
    assert_close(results(snapshot / external.name, {"x": X})[0], X @ W)


def test_external_data_outside_the_folder_is_refused(tmp_path, external):
    outside = (external.parent / "weights.bin").rename(tmp_path / "weights.bin")
    (external.parent / "link.bin").symlink_to(outside)
    for location in ("../weights.bin", str(outside), "link.bin", "a/../../weights.bin"):
        with pytest.raises(ValueError, match="outside the model's folder"):
            sg.onnx.load(with_entry(external, "location", location))


def test_external_data_that_is_not_there(external):
    weights = external.parent / "weights.bin"
    with pytest.raises(ValueError, match="load the model from its path"):
        sg.onnx.load(external.read_bytes())
    for content, cause in ((weights.read_bytes()[:-1], "truncated"), (LFS, "Git LFS pointer")):
        weights.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            sg.onnx.load(external)
    weights.unlink()
    with pytest.raises(FileNotFoundError, match=r"weights\.bin"):
        sg.onnx.load(external)


def test_weights_in_constant_nodes_and_sparse_ones():
    nodes = "s = Constant <value_float = 2.0> () p = MatMul (x, w) q = Mul (p, s) y = Add (q, b)"
    model = parsed(f"g (float[2, 4] x) => (y) {{ {nodes} }}")
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(W)))
    parts = numpy_helper.from_array(np.float32([5, 7]), "b"), numpy_helper.from_array(np.array([1, 299]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [300]))
    assert_like_runtime(model, {"x": X})


def test_a_weight_listed_as_an_input_may_be_fed():
    proto = parsed("g (float[2, 4] x, float[4, 300] w) => (y) { y = MatMul (x, w) }", w=W)
    model = assert_like_runtime(proto, {"x": X}, {"x": X, "w": W * 2}, {"x": X})
    assert [info.name for info in model.inputs] == ["x"]


def test_free_sizes_however_they_are_written():
    proto = parsed("g (float[1, 1, 1, 1, 3] x) => (y) { y = Relu (x) }")
    sizes = proto.graph.input[0].type.tensor_type.shape.dim
    sizes[0].dim_value, sizes[1].dim_param, sizes[2].dim_param = -1, "?", "?"
    sizes[3].Clear()
    model = assert_like_runtime(proto, {"x": floats(2, 3, 4, 5, 3)})
    assert model.inputs == (("x", (None, "?", "?", None, 3), np.float32),)


def test_empty_optional_inputs_and_outputs():
    text = 'g (float[2, 4] x) => (y) { a = Clip (x, "", top) b, "" = Dropout (a) y = Resize (b, none, none, size) }'
    assert_like_runtime(parsed(text, 11, top=np.float32(0), none=floats(0), size=[2, 8]), {"x": X})


def test_a_float16_model(backend):
    text = "g (float16[2, 4] x) => (float16[2, 300] y) { p = MatMul (x, w) y = Softmax (p) }"
    assert_like_runtime(parsed(text, w=W.astype(np.float16)), {"x": X.astype(np.float16)}, tolerance=4e-3)


def test_local_functions_with_attributes():
    text = """g (float[2, 4] x) => (y) { a = local.Leak <slope = 0.5> (x) y = local.Leak (a) }
    <domain: "local", opset_import: ["" : 21]>
    Leak <slope: float = 0.1> (v) => (w) { w = LeakyRelu <alpha: float = @slope> (v) }"""
    assert_close(results(parsed(text), {"x": X})[0], np.where(X < 0, X * 0.05, X))


def test_nodes_out_of_order_and_outputs_that_are_not_computed():
    outputs = results(
        parsed("g (float[2, 4] x) => (y, x, w, s) { y = Neg (a) a = Abs (x) s = Shape (x) }", w=W), {"x": X}
    )
    for actual, expected in zip(outputs, (-abs(X), X, W, np.array([2, 4])), strict=True):
        assert_same(actual, expected)


def test_an_output_never_shares_memory_with_a_feed():
    x = X.copy()
    y = sg.onnx.load(parsed("g (float[2, 4] x) => (y) { y = Flatten <axis = 0> (x) }")).run({"x": x})["y"]
    x[:] = 0
    assert_same(y, X.reshape(1, 8))


def test_all_that_is_unsupported_is_in_one_error():
    text = """g (float[2] x, bool c, float8e4m3fn[1] h) => (y) {
        a = com.example.Magic (x)
        b = If (c) <then_branch = t () => (p) { p = Frobnicate (a) }, else_branch = e () => (q) { q = Identity (a) }>
        y = RegexFullMatch (b)
    }"""
    with pytest.raises(
        NotImplementedError, match=r"Frobnicate, RegexFullMatch, com\.example\.Magic, element type float8e4m3fn"
    ):
        sg.onnx.load(parsed(text))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (LFS, "Git LFS pointer"),
        (b"<!DOCTYPE html><html>", "web page"),
        (dense().SerializeToString()[:1000], "truncated"),
        (dense().SerializeToString()[:2], "truncated"),
    ],
    ids=["empty", "pointer", "page", "cut", "cut early"],
)
def test_a_file_that_is_not_a_model(data, cause):
    with pytest.raises(ValueError, match=f"^load: .*{cause}"):
        sg.onnx.load(data)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Add (x, y) y = Relu (a)", "cycle"),
        ("y = Add (x, y)", "cycle"),
        ("y = Add (x, ghost)", "gives the value 'ghost'"),
        ("y = Relu (x) y = Neg (x)", "'y' is defined twice"),
        ("y = Add (x)", "Add node 'y': can't have 1 inputs"),
        ("y = Concat (x)", "axis is missing"),
        ("y = Relu <alpha = 1.0> (x)", "no attribute 'alpha'"),
        ("y = Softmax <axis = 1.0> (x)", "axis must be INT"),
    ],
)
def test_a_broken_graph(nodes, cause):
    with pytest.raises(ValueError, match=cause):
        sg.onnx.load(parsed(f"g (float[2] x) => (y) {{ {nodes} }}"))


def test_opsets_outside_the_range():
    text = "g (float[2] x) => (y) { y = Add (x, x) }"
    for opset, cause in ((6, "Add of opset 6"), (1000, "opset 1000")):
        with pytest.raises(NotImplementedError, match=cause):
            sg.onnx.load(parsed(text, opset))


@pytest.mark.parametrize(
    ("feeds", "error", "cause"),
    [
        ({"image": X}, ValueError, "no input 'image'; its inputs are 'x'"),
        ({}, ValueError, "no value is fed for 'x'"),
        ({"x": X.T}, ValueError, r"'x' must have shape \('N', 4\), not \(4, 2\)"),
        ({"x": X[0]}, ValueError, "must have shape"),
        ({"x": X.astype(np.int32)}, TypeError, "'x' must be float32, not int32"),
        ({"x": "cat.jpg"}, TypeError, "array of numbers"),
        (X, TypeError, "expected a dict"),
    ],
)
def test_a_wrong_feed(feeds, error, cause):
    model = sg.onnx.load(dense())
    model.run({"x": X})
    with pytest.raises(error, match=f"^run: .*{cause}"):
        model.run(feeds)


def test_feeds_of_other_forms(backend):
    model = sg.onnx.load(dense())
    for x in (X.tolist(), X.astype(np.float64), X.astype(">f4"), X.astype(">f8"), np.asfortranarray(X), sg.asarray(X)):
        assert_close(model.run({"x": x})["y"], X @ W)


@pytest.mark.parametrize(
    ("declared", "given"),
    [("int64", "int32"), ("int64", "bool"), ("int32", ">i8"), ("bool", "int64"), ("float", "f2"), ("float16", "f8")],
)
def test_a_feed_of_another_width_is_converted(backend, declared, given):
    model = sg.onnx.load(parsed(f"g ({declared}[3] x) => (y) {{ y = Concat <axis = 0> (x, x) }}"))
    x, wanted = np.array([1, 0, 1], given), model.inputs[0].dtype
    model.precompile({"x": x}).wait()
    for feed in [x, x.tolist(), sg.asarray(x, dtype=x.dtype)][: 3 if np.can_cast(given, wanted) else 2]:
        assert_same(model.run({"x": feed})["y"], np.array([1, 0, 1] * 2, wanted))


def test_a_feed_that_does_not_fit_is_never_narrowed_in_silence():
    def run(declared, x):
        return results(parsed(f"g ({declared}[1] x) => (y) {{ y = Identity (x) }}"), {"x": x})[0]

    for declared, x in (("int32", np.int64([1 << 40])), ("uint8", [-1]), ("bool", np.int32([2]))):
        with pytest.raises(OverflowError, match=f"'x' holds {x[0]}, which doesn't fit {declared}"):
            run(declared, x)
    with pytest.raises(TypeError, match="must be int32, not int64"):
        run("int32", sg.asarray([1], dtype=sg.int64))
    for declared, x in (("float16", np.float32([1e5])), ("float", np.array([1e300]))):
        with pytest.warns(RuntimeWarning, match="'x' holds values that are infinite"):
            assert run(declared, x) == np.inf


def test_an_error_in_a_run_names_the_node():
    model = sg.onnx.load(parsed("g (float[N] a, float[M] b) => (y) { [join] y = Add (a, b) }"))
    with pytest.raises(ValueError, match=r"Add node 'join' on \(float32\[2\], float32\[3\]\)"):
        model.run({"a": floats(2), "b": floats(3)})


def nested(depth):
    inner = "y0 = Relu (x)"
    for level in range(depth):
        otherwise = f"e () => (z{level}) {{ z{level} = Neg (x) }}"
        inner = f"y{level + 1} = If (c) <then_branch = t () => (y{level}) {{ {inner} }}, else_branch = {otherwise}>"
    return parsed(f"g (float[2, 4] x, bool c) => (y{depth}) {{ {inner} }}")


def test_the_limit_on_nesting():
    assert_same(results(nested(limits.MAX_DEPTH - 1), {"x": X, "c": True})[0], np.maximum(X, 0))
    recursive = 'g (float[2] x) => (y) { y = local.F (x) } <domain: "local"> F (v) => (w) { w = local.F (v) }'
    for model in (nested(limits.MAX_DEPTH), parsed(recursive)):
        with pytest.raises(ValueError, match=f"nested more than {limits.MAX_DEPTH} deep"):
            sg.onnx.load(model)


def test_functions_that_double_at_each_level_are_refused():
    bodies = [*(f"u = local.F{n} (v) w = local.F{n} (u)" for n in range(1, 22)), "w = Neg (v)"]
    functions = "".join(f'<domain: "local"> F{n} (v) => (w) {{ {body} }}' for n, body in enumerate(bodies))
    with pytest.raises(ValueError, match=f"more than {limits.MAX_NODES:,} nodes"):
        sg.onnx.load(parsed(f"g (float[2] x) => (y) {{ y = local.F0 (x) }} {functions}"))


def test_a_huge_tensor_in_the_file_is_refused():
    model = dense()
    model.graph.initializer[0].dims[:] = [1 << 20, 1 << 20]
    with pytest.raises(MemoryError, match=r"'w'.*4,398,046,511,104 bytes.*4,294,967,296"):
        sg.onnx.load(model)
    with pytest.raises(MemoryError, match="max_tensor_bytes is 4,000"):
        sg.onnx.load(dense(), max_tensor_bytes=4000)


@pytest.mark.parametrize("fed", [0, 9], ids=["constant", "fed"])
def test_a_huge_result_is_refused_before_it_is_allocated(backend, fed):
    huge = [1 << 20, 1 << 20]
    for operator, *inputs in (
        ("ConstantOfShape", huge),
        ("Expand", floats(1), huge),
        ("Tile", X, huge),
        ("Range", 0, 1 << 30, 1),
        ("Pad", X, [0, 0, *huge]),
        ("Resize", X, None, None, huge),
    ):
        with pytest.raises(MemoryError, match=f"{operator} node.*max_tensor_bytes"):
            results(*single(operator, *inputs, fed=fed))


def test_a_loop_without_end_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ITERATIONS", 2000)
    text = 'g (bool c) => (y) { y = Loop ("", c, c) <body = b (i, going, v) => (going, w) { w = Not (v) }> }'
    with pytest.raises(ValueError, match="more than 2,000 iterations"):
        results(parsed(text), {"c": True})


def test_the_work_of_loading_and_tracing_grows_linearly():
    def calls(count):
        chain = " ".join(f"v{n + 1} = Mul (v{n}, v{n // 2})" for n in reversed(range(count)))
        proto = parsed(f"g (float[2] v0) => (v{count}) {{ {chain} }}")
        with cProfile.Profile() as profile:
            sg.onnx.load(proto).precompile()
        return pstats.Stats(profile, stream=io.StringIO()).total_calls

    calls(1)
    assert calls(400) < 8.5 * calls(50)


def test_the_standard_backend_interface():
    assert standard.supports_device("CPU") and not standard.supports_device("CUDA")
    assert issubclass(standard.Backend, onnx.backend.base.Backend)
    assert_close(standard.run_model(dense(), [X])["y"], X @ W)
    assert_same(
        standard.run_node(helper.make_node("Cast", ["a"], ["b"], to=TensorProto.INT32), [X])[0], X.astype(np.int32)
    )
    assert standard.is_compatible(dense())
    assert not standard.is_compatible(parsed("g (float[1] x) => (y) { y = Frobnicate (x) }"))


def test_a_missing_onnx_package_names_the_extra():
    result = run_python("import sys, shadergrad as sg; sys.modules['onnx'] = None; sg.onnx.load('m.onnx')")
    assert "pip install 'shadergrad[onnx]'" in result.stderr


def test_loading_leaves_the_slow_part_of_the_onnx_package_for_later(tmp_path):
    """This fails if a new version of the package moves what `onnx/native.py` loads."""
    onnx.save(dense(), tmp_path / "dense.onnx")
    onnx.save(parsed("g (int64 n) => (y) { y = HannWindow (n) }"), tmp_path / "expanded.onnx")
    code = f"""
        import os, pickle, sys, shadergrad as sg
        os.chdir({str(tmp_path)!r})
        sg.onnx.load("dense.onnx").run({{"x": [[1.0, 2, 3, 4]]}})
        assert "ml_dtypes" not in sys.modules
        window = pickle.loads(pickle.dumps(sg.onnx.load("expanded.onnx")))
        assert window.run({{"n": 4}})["y"].shape == (4,)
        import onnx
        onnx.checker.check_model(onnx.load("dense.onnx"))
        assert onnx.onnx_cpp2py_export.checker and sg.onnx.load(onnx.load("dense.onnx"))
    """
    result = run_python(code, SHADERGRAD_DEVICE="cpu")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("dtype", [*sorted(map(str, _DTYPES.values())), "bfloat16"])
def test_weights_written_as_lists_of_numbers(dtype):
    info = sg.finfo(dtype) if "float" in dtype else np.iinfo("uint8" if dtype == "bool" else dtype)
    values = np.array([info.min, 1, info.max], dtype)
    model = parsed("g () => (w) {}")
    model.graph.initializer.append(helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), [3], values))
    assert_same(results(model, {})[0], values)
