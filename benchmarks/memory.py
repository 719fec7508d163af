"""Host memory for saving and loading weights, on Linux: `python -m benchmarks.memory [GIGABYTES]`.

Each figure is the growth of a new process's peak resident size, so it counts native libraries' memory too.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIDE = 2048  # of each square float32 weight


def _resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_growth(work):
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _resident("VmRSS")
    work()
    return _resident("VmHWM") - before


def _weights(count):
    import numpy as np

    return {f"w{n}": np.full((SIDE, SIDE), n, np.float32) for n in range(count)}


def _write_models(folder, count):
    import onnx
    from onnx import helper

    weights = [onnx.numpy_helper.from_array(x, name) for name, x in _weights(count).items()]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (SIDE, SIDE))] for name in "xy"]
    node = helper.make_node("Sum", ["x", *(weight.name for weight in weights)], ["y"])
    model = helper.make_model(helper.make_graph([node], "sum", *ends, weights))
    onnx.save(model, folder / "inline.onnx")
    onnx.save(model, folder / "external.onnx", save_as_external_data=True, location="data")


def _measure(name, folder, count):
    import shadergrad as sg
    from shadergrad.onnx import load

    sg.configure(device="cpu")
    path = folder / "weights.safetensors"
    tensors = sg.tree_map(sg.asarray, _weights(count)) if name in ("save", "load into") else None
    work = {
        "save": lambda: sg.save(path, tensors),
        "load": lambda: sg.load(path),
        "load into": lambda: sg.load(path, into=tensors),
        "onnx.load": lambda: load(folder / "inline.onnx"),
        "onnx.load, external data": lambda: load(folder / "external.onnx"),
    }[name]
    start = time.perf_counter()
    growth = peak_growth(work)
    size = 4 * SIDE * SIDE * count
    print(f"{name:26}{growth / 1e9:6.2f} GB  {growth / size:5.2f} of the file  {time.perf_counter() - start:5.1f} s")


def main(gigabytes=2.0):
    count = round(float(gigabytes) * 1e9 / (4 * SIDE * SIDE))
    with tempfile.TemporaryDirectory() as folder:
        names = ("save", "load", "load into", "onnx.load", "onnx.load, external data")
        for call in ("_write_models(", *(f"_measure({name!r}, " for name in names)):
            code = f"from benchmarks import memory; memory.{call}memory.Path({folder!r}), {count})"
            subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
