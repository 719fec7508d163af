import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.engine import apply, launch
from shadergrad.core.graph.primitive import Primitive, like_first_input
from shadergrad.core.runtime.backend import Launch
from shadergrad.extend import custom_op
from shadergrad.primitives.matmul import MATMUL
from shadergrad.shaders.dispatch import gpu_kernel
from shadergrad.shaders.family import GLSL
from tests.support import counting, run_on, run_python

pytestmark = pytest.mark.usefixtures("scratch_registry")


def test_the_best_kernel_whose_condition_holds_runs_also_after_others_were_cached(backend):
    name, x, y = backend.partition("-")[0], sg.ones((2, 2)), sg.ones((3, 3))
    square = sg.jit(lambda a: a @ a)
    assert (x @ x).tolist() == square(x).tolist() == [[2, 2], [2, 2]]

    def small(call):
        return call.output.size == 4

    sg.register_kernel("matmul", name, condition=small, priority=101, tuned=True)(lambda call, a, b: a * 7)
    sg.register_kernel("matmul", name, condition=small)(lambda call, a, b: a * 5)
    assert [(x @ x).max().item(), square(x).max().item(), (y @ y).max().item()] == [7, 7, 3]
    with sg.options(fast_kernels=False):
        assert (x @ x).max().item() == 5


def test_a_kernel_with_the_wrong_result_is_refused(backend):
    sg.register_kernel("matmul", backend.partition("-")[0])(lambda call, a, b: a.sum())
    with pytest.raises(sg.BackendError, match=r"matmul: a kernel .* gave"):
        sg.ones((2, 2)) @ sg.ones((2, 2))


def test_a_primitive_without_a_kernel_runs_as_its_decomposition_in_one_launch(gpu_backend):
    cube = Primitive("cube", like_first_input, decompose=lambda _, x: x * x * x)
    with counting() as change:
        assert apply(cube, None, sg.asarray([2.0])).item() == 8
    assert (change.launches, change.fallbacks) == (1, 0)


def test_a_primitive_with_only_a_cpu_kernel_is_a_counted_fallback(gpu_backend):
    sinc = Primitive("sinc", like_first_input)
    sg.register_kernel(sinc, "cpu")(lambda call, x: launch(Launch("sinc", lambda _: np.sinc, None, call.output), x))
    x = sg.asarray([0.0])
    with pytest.raises(sg.BackendError, match="sinc"):
        apply(sinc, None, x)
    with sg.options(strict=False), counting() as change:
        result = apply(sinc, None, x)
    assert (result.item(), result.device, change.fallbacks) == (1, x.device, 1)


def test_a_backend_that_declares_the_shader_family_gets_every_kernel():
    run_on(
        "webgpu",
        """
        from shadergrad.backends import webgpu
        from shadergrad.extend import custom_op
        from tests.support import kernels_run

        twice = custom_op("twice", ["x"], wgsl="fn value(i: i32) -> f32 { return 2.0 * x_at(i); }")
        sg.register_backend("newcomer", webgpu.discover, interface_version=1)
        sg.register_kernel("matmul", "webgpu")(lambda call, a, b: a * 0)
        x = sg.asarray(np.ones((64, 64)), device="newcomer")
        y, names = kernels_run(lambda: twice(x @ x))
        assert names == ["matmul_tiled", "twice"] and (y.numpy() == 128).all(), names
        """,
    )


def test_a_kernel_of_the_family_runs_only_where_its_features_are(gpu_backend):
    gpu_kernel(MATMUL, priority=50, features=[GLSL])(lambda call, a, b: a * 7)
    x = sg.ones((2, 2))
    assert (x @ x).max().item() == (7 if "opengl" in gpu_backend else 2)


def test_priorities_order_a_backends_own_kernels_among_its_familys(gpu_backend):
    name, x = gpu_backend.partition("-")[0], sg.ones((2, 2))
    with sg.options(fast_kernels=False):
        sg.register_kernel("matmul", name, priority=-1)(lambda call, a, b: a * 5)
        assert (x @ x).max().item() == 2
        sg.register_kernel("matmul", name, priority=0)(lambda call, a, b: a * 7)
        assert (x @ x).max().item() == 7


def test_custom_operations_may_share_a_name(backend):
    source = "fn value(i: i32) -> f32 {{ return x_at(i) + {}.0; }}"
    a, b = (custom_op("add", ["x"], wgsl=source.format(n), numpy=lambda x, n=n: x + n) for n in (1, 2))
    assert [y.item() for y in sg.jit(lambda x: (a(x), b(x)))(sg.zeros(1))] == [1, 2]


def test_bad_registrations():
    with pytest.raises(ValueError, match="already a primitive named 'scan'"):
        Primitive("scan", like_first_input)
    with pytest.raises(ValueError, match=r"no primitive is named 'gemm'.*matmul"):
        sg.register_kernel("gemm", "cpu")
    with pytest.raises(ValueError, match="already"):
        sg.register_backend("cpu", list, interface_version=1)
    with pytest.raises(sg.BackendError, match="interface version 0"):
        sg.register_backend("old", list, interface_version=0)


def test_a_package_adds_a_backend_by_entry_point_and_a_broken_one_only_warns(tmp_path):
    (tmp_path / "abacus.py").write_text(
        "import shadergrad as sg\n"
        "from shadergrad.core.runtime.backend import Adapter\n"
        "def register():\n"
        "    sg.register_backend('abacus', lambda: [Adapter('beads', True, None)], interface_version=1)\n"
    )
    metadata = tmp_path / "abacus-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: abacus\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[shadergrad.backends]\nbroken = absent:f\nabacus = abacus:register\n")
    code = "import shadergrad as sg; print(sg.asarray(1, device='abacus').device.name)"
    result = run_python(code, PYTHONPATH=str(tmp_path))
    assert result.stdout == "beads\n" and "'broken' did not load" in result.stderr
