"""A model's weights are held once: while loading, on the host, and on the device."""

import gc
import pickle
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import shadergrad as sg
from shadergrad.onnx import wire
from tests.onnx.building import floats, parsed, results
from tests.support import assert_close, assert_same, counting, peak_host_bytes, run_python, small_integers, using

W, X = floats(1024, 1024), floats(2, 1024)
PRODUCT = "g (float[N, 1024] x) => (y) { y = MatMul (x, w) }"


def as_raw_data(w):
    return parsed(PRODUCT, w=w)


def as_a_list(w):
    model = parsed(PRODUCT)
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.FLOAT, w.shape, w.ravel()))
    return model


def in_a_constant_node(w):
    model = parsed(PRODUCT)
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(w)))
    return model


def in_a_subgraph(w):
    branches = "then_branch = t () => (a) { a = MatMul (x, w) }, else_branch = e () => (b) { b = Neg (x) }"
    model = parsed(f"g (float[N, 1024] x) => (y) {{ y = If (c) <{branches}> }}", c=True)
    model.graph.node[0].attribute[0].g.initializer.append(numpy_helper.from_array(w, "w"))
    return model


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("make", [as_raw_data, as_a_list, in_a_constant_node, in_a_subgraph])
def test_a_load_holds_the_weights_once_and_is_done_with_the_file(backend, tmp_path, make, external):
    onnx.save(make(W), path := tmp_path / "m.onnx", save_as_external_data=external, convert_attribute=True)
    model = sg.onnx.load(path)
    assert peak_host_bytes(sg.onnx.load, path) < 1.1 * W.nbytes
    for file in tmp_path.iterdir():
        with file.open("r+b") as opened:
            opened.write(bytes(file.stat().st_size))
        file.unlink()
    assert_close(model.run({"x": X})["y"], X @ W)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_protobuf_holds_no_copy_either(tmp_path):
    """Its memory is not Python's, so only the process's size shows it."""
    onnx.save(as_raw_data(np.ones((1024, 16384), np.float32)), tmp_path / "m.onnx")
    code = f"""
        from benchmarks.memory import peak_growth
        from shadergrad.onnx import load
        print(peak_growth(lambda: load({str(tmp_path / "m.onnx")!r})))
    """
    result = run_python(code)
    assert 0.9 < int(result.stdout or 0) / (64 << 20) < 1.2, result.stderr


def test_a_file_in_an_unusual_form_is_read_as_protobuf_reads_it(monkeypatch):
    def with_tensor(*parts):
        return parsed(PRODUCT).SerializeToString() + wire._sized(7, wire._sized(5, b"".join(parts)))

    w = W[:, :8].copy()
    head = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=w.shape).SerializeToString()
    raw, halves = wire._sized(9, w.tobytes()), [wire._sized(4, half.tobytes()) for half in np.split(w, 2)]
    stale, unknown_group = wire._sized(9, bytes(w.nbytes)), b"\xa3\x06\xa4\x06"
    for parts in ([raw, head], [head, *halves], [head, stale, raw], [head, raw, *halves], [head, unknown_group, raw]):
        with using("cpu"):
            assert_close(results(with_tensor(*parts), {"x": X})[0], X @ w)
    monkeypatch.setattr(wire, "_MOST_FIELDS", 3)
    assert sg.onnx.load(with_tensor(head, raw)).inputs[0].name == "x"


def test_an_uploaded_weight_leaves_the_host_and_still_pickles_and_moves(gpu_backend):
    model = sg.onnx.load(as_raw_data(W))
    assert_close(model.run({"x": X})["y"], X @ W)
    weight = model._graph.constants["w"]
    assert weight._array is None and weight.tensor()._value.storage.host is None
    assert_close(pickle.loads(pickle.dumps(model)).run({"x": X})["y"], X @ W)
    for other in ("opengl-compute" if gpu_backend == "webgpu" else "webgpu", "cpu", gpu_backend):
        with using(other):
            assert_close(model.run({"x": X[:1]})["y"], X[:1] @ W)


def test_two_names_for_the_same_external_bytes_are_one_weight(backend, tmp_path):
    proto = parsed("g (float[N, 1024] x) => (y) { a = MatMul (x, w) y = MatMul (a, tied) }", w=W)
    onnx.save(proto, path := tmp_path / "m.onnx", save_as_external_data=True)
    proto.graph.initializer.append(proto.graph.initializer[0])
    proto.graph.initializer[1].name = "tied"
    path.write_bytes(proto.SerializeToString())
    assert peak_host_bytes(sg.onnx.load, path) < 1.1 * W.nbytes
    assert_close(results(path, {"x": X})[0], X @ W @ W)


HEADS = {
    "MatMul": "t = Transpose (table) y = MatMul (h, t)",
    "Gemm": "y = Gemm <transB = 1> (h, table)",
    "split": "at = NonZero (ids) r = Gather (h, at) t = Transpose (table) p = MatMul (r, t) y = Squeeze (p, zero)",
}


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("head", HEADS)
@pytest.mark.slow
def test_a_tied_embedding_is_on_the_device_once(backend, head, precision):
    table = small_integers(np.random.default_rng(0), (4099, 64))
    text = f"g (int64[N] ids) => (y) {{ e = Gather (table, ids) h = Relu (e) {HEADS[head]} }}"
    model = sg.onnx.load(parsed(text, table=table, zero=[0]), precision=precision)
    gc.collect()
    with counting() as change:
        for ids in (np.int64([7]), np.int64([1, -1, 4098]), np.arange(1, 38)):
            assert_same(model.run({"ids": ids})["y"], np.maximum(table[ids], 0) @ table.T)
        gc.collect()
    assert change.bytes_in_use < 1.2 * table.size * np.dtype(precision).itemsize


def test_a_table_that_the_program_rounds_stays_rounded(backend):
    table = sg.asarray(floats(1100, 64) * 3)

    def logits(ids):
        return table[ids] @ table.T.astype(sg.int32).astype(sg.float32)

    ids = sg.asarray([3, 5])
    assert_close(sg.jit(logits)(ids), table.numpy()[[3, 5]] @ np.trunc(table.numpy().T))
