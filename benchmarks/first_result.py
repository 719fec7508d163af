"""Run in a new process: `python -m benchmarks.first_result WHO MODEL INPUT EXPECTED` prints seconds as JSON."""

import json
import sys
import time

import numpy as np


def shadergrad_steps(path, x):
    import shadergrad as sg

    yield "import"
    model = sg.onnx.load(path)
    yield "load"
    yield model.run({"x": x})["y"].numpy()


def precompile_steps(path, x):
    import shadergrad as sg

    model = sg.onnx.load(path)
    sg.synchronize()
    yield "load"
    sg.jit(sg.negative).precompile(sg.Spec(4)).wait()
    yield "first program"
    compilation = model.precompile({"x": x.shape})
    yield "trace"
    compilation.wait()
    yield "compile"
    yield model.run({"x": x})["y"].numpy()


def onnx_runtime_steps(path, x):
    from benchmarks.peers import onnx_runtime_session

    session = onnx_runtime_session(path)
    yield "load"
    yield session.run(None, {"x": x})[0]


def main(who, path, input_path, expected_path):
    x, expected, seconds = np.load(input_path), np.load(expected_path), {}
    start = previous = time.perf_counter()
    for step in globals()[f"{who}_steps"](path, x):
        now = time.perf_counter()
        seconds[step if isinstance(step, str) else "run"], previous = now - previous, now
    assert np.abs(step - expected).max() < 1e-3 * np.abs(expected).max()
    print(json.dumps({**seconds, "total": previous - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
