"""What Python adds: the cost of one eager call, and of the import."""

import pytest

import shadergrad as sg
from benchmarks.measuring import normal, on_device
from tests.support import run_python, using


@pytest.mark.parametrize("placement", ["webgpu", "vulkan", "opengl-compute", "forwarded"])
def test_eager_add(bench, placement):
    x, y = normal(64), normal(64, seed=1)
    forwarded = placement == "forwarded"
    with using("webgpu" if forwarded else placement, cpu_forward=forwarded):
        a, b = map(sg.asarray if forwarded else on_device, (x, y))
        bench("eager add of 64 values", placement, lambda: a + b, expected=x + y, calls=2000)


@pytest.mark.parametrize("module", ["numpy", "shadergrad"])
def test_import(bench, module):
    code = f"""
        import sys, time
        start = time.perf_counter()
        import {module}
        print(time.perf_counter() - start)
        assert not {{"wgpu", "moderngl"}} & set(sys.modules)
    """

    def measure():
        process = run_python(code)
        assert process.returncode == 0, process.stderr
        return float(process.stdout)

    bench.self_timed("import", module, measure, rounds=5)
