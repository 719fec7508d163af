"""bfloat16 in files, inputs and casts. ONNX's own cases for it run with the others."""

import pickle

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

import shadergrad as sg
from shadergrad.cli import main
from tests.support import assert_close, assert_same

X, W = (np.random.default_rng(n).normal(size=(n, 48)).astype(sg.bfloat16) for n in (3, 48))


def model():
    """The large weight is raw data, and the small one a list of bit patterns. A part of it is in float32."""
    weights = [numpy_helper.from_array(W, "w"), helper.make_tensor("b", TensorProto.BFLOAT16, [1], [-1.5])]
    assert weights[0].raw_data and weights[1].int32_data
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Add", ["product", "b"], ["y"]),
        helper.make_node("Cast", ["y"], ["wide"], to=TensorProto.FLOAT),
        helper.make_node("MatMul", ["wide", "eye"], ["same"]),
        helper.make_node("Cast", ["same"], ["back"], to=TensorProto.BFLOAT16),
        helper.make_node("MatMul", ["back", "w"], ["z"]),
    ]
    x, y, z = (helper.make_tensor_value_info(name, TensorProto.BFLOAT16, ["n", 48]) for name in "xyz")
    weights.append(numpy_helper.from_array(np.eye(48, dtype=np.float32), "eye"))
    return helper.make_model(helper.make_graph(nodes, "g", [x], [y, z], weights)).SerializeToString()


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_weights_inputs_and_casts(backend, precision):
    loaded = pickle.loads(pickle.dumps(sg.onnx.load(model(), precision=precision)))
    assert loaded.inputs[0].dtype == loaded.outputs[0].dtype == sg.bfloat16
    y = X.astype(float) @ W.astype(float) - 1.5
    for given in (X, X.astype(np.float32), torch.tensor(X.astype(np.float32)).bfloat16(), sg.asarray(X)):
        outputs = {name: np.asarray(value) for name, value in loaded.run({"x": given}).items()}
        assert outputs["y"].dtype == outputs["z"].dtype == sg.bfloat16
        assert_close(outputs["y"].astype(float), y, 2**-7)
        assert_close(outputs["z"].astype(float), y @ W.astype(float), 2**-7)


def test_an_input_beyond_its_range_warns(backend):
    with pytest.warns(RuntimeWarning, match="infinite in bfloat16"):
        sg.onnx.load(model()).run({"x": np.full((1, 48), np.finfo(np.float32).min)})


def test_the_command_writes_it_as_float32(tmp_path):
    onnx.save(onnx.load_from_string(model()), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.zeros((1, 48), np.float32))
    paths = [str(tmp_path / name) for name in ("m.onnx", "x.npy", "y.npz")]
    assert main(["run", paths[0], "-i", paths[1], "-o", paths[2], "--device", "cpu"]) == 0
    assert_same(np.load(paths[2])["y"], np.full((1, 48), -1.5, np.float32))
