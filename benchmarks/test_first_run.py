"""Cold starts, each in a new process with the driver's shader cache off."""

import compileall
import json
from pathlib import Path

import numpy as np
import pytest

import shadergrad as sg
from benchmarks import models, peers
from benchmarks.measuring import missing
from tests.support import GPU_BACKENDS, SETTINGS, run_python, using

NO_DRIVER_CACHE = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}


@pytest.fixture(params=["MobileNetV2", "ResNet-50"])
def name(request):
    return request.param


@pytest.fixture
def cold_start(name, tmp_path):
    compileall.compile_dir(Path(sg.__file__).parent, quiet=1)  # as pip does, but not for an editable install
    files = [models.onnx_file(name, 1), str(tmp_path / "x.npy"), str(tmp_path / "y.npy")]
    np.save(files[1], models.sample(name, 1))
    np.save(files[2], models.expected(name, 1))

    def run(who, **options):
        environment = {f"SHADERGRAD_{option.upper()}": str(value) for option, value in options.items()}
        code = f"from benchmarks.first_result import main; main(*{[who, *files]!r})"
        process = run_python(code, **NO_DRIVER_CACHE, **environment)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout.splitlines()[-1])

    return run


@pytest.mark.parametrize("compiling", ["parallel", "serial"])
@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_parallel_compilation(bench, report, cold_start, name, backend, compiling):
    """From the moment that `precompile` returns, with the function traced, until its handle is done.

    A process's first program also loads the driver's compiler, which no thread can share. That is timed apart.
    """
    runs = []

    def measure():
        runs.append(cold_start("precompile", **SETTINGS[backend], parallel_compile=compiling == "parallel"))
        return runs[-1]["compile"]

    with using(backend):
        bench.self_timed(f"compiling {name}, {backend}", compiling, measure)
    whole = np.median([run["first program"] + run["trace"] + run["compile"] for run in runs])
    report(f"compiling {name}, {backend}, with tracing and the compiler's start", compiling, whole * 1e3, "ms")


@pytest.mark.parametrize("contender", ["webgpu", "vulkan", "opengl-compute", "ONNX Runtime WebGPU"])
def test_first_result(bench, report, cold_start, name, contender):
    work = f"import to first result, {name}"
    if contender in SETTINGS:
        with using(contender):
            bench.self_timed(work, contender, lambda: cold_start("shadergrad", **SETTINGS[contender])["total"])
        return
    try:
        peers.onnx_runtime_session(models.onnx_file(name, 1))
    except peers.Missing:
        missing(report, work, contender)
    bench.self_timed(work, contender, lambda: cold_start("onnx_runtime")["total"])
