"""A model small enough for tests that start processes."""

import numpy as np
import onnx

TEXT = """<ir_version: 10, opset_import: ["" : 21]>
dense (float[N, 6] x) => (float[N, 4] y) { product = MatMul(x, w)  y = Relu(product) }"""
WEIGHTS = np.random.default_rng(0).standard_normal((6, 4), np.float32)


def save_text(path, graph):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {graph}'), path)
    return str(path)


def save_dense(folder, rows=5):
    """Writes dense.onnx and x.npy, and returns the expected output."""
    model = onnx.parser.parse_model(TEXT)
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    onnx.save(model, folder / "dense.onnx")
    x = np.random.default_rng(1).standard_normal((rows, 6), np.float32)
    np.save(folder / "x.npy", x)
    return np.maximum(x @ WEIGHTS, 0)
