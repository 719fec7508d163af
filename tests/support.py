"""What the tests share."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.options import current_options
from tests.hazards import has_hardware_gpu
from tests.validation import vulkan_messages

ROOT = Path(__file__).parent.parent
SETTINGS = {
    "cpu": {"device": "cpu"},
    "webgpu": {"device": "webgpu"},
    "opengl-fragment": {"device": "opengl", "gl_stage": "fragment"},
    "opengl-compute": {"device": "opengl", "gl_stage": "compute"},
    "vulkan": {"device": "vulkan"},
}
BACKENDS = list(SETTINGS)
GPU_BACKENDS = BACKENDS[1:]
COMPUTE_BACKENDS = ["webgpu", "opengl-compute", "vulkan"]


@contextmanager
def using(backend, **options):
    """Run on one backend with shaders forced. A missing one is skipped, except in CI."""
    with sg.options(**{"cpu_forward": False, "strict": True, **SETTINGS[backend], **options}):
        try:
            sg.asarray(0.0).to_device(SETTINGS[backend]["device"])
        except sg.BackendError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))
        yield


def only_on(*names, slow=()):
    """Narrow the fixture `backend`, for kernels that take Mesa long to compile. Those in `slow` get that mark."""
    later = [pytest.param(name, marks=pytest.mark.slow) for name in slow if name not in names]
    return pytest.mark.parametrize("backend", [*names, *later], indirect=True)


def as_numpy(x):
    return x.detach().numpy() if hasattr(x, "detach") else np.asarray(x)


def relative_error(actual, expected):
    """max|a - b| / max|b|"""
    actual, expected = (as_numpy(x).astype(np.result_type(as_numpy(x), np.float64)) for x in (actual, expected))
    assert actual.shape == expected.shape
    return np.abs(actual - expected).max(initial=0) / max(np.abs(expected).max(initial=0), 1e-30)


def assert_close(actual, expected, tolerance=1e-5):
    error = relative_error(actual, expected)
    assert error <= tolerance, f"relative error {error:.3g}"


def assert_same(actual, expected):
    """Equal in shape, type and every element. NaN equals NaN."""
    np.testing.assert_array_equal(as_numpy(actual), as_numpy(expected), strict=True)


def small_integers(rng, shape, dtype=np.float32):
    """Sums of products of these are exact in any order."""
    return rng.integers(0 if np.dtype(dtype).kind in "ub" else -3, 2 if dtype is bool else 4, shape).astype(dtype)


@contextmanager
def counting():
    """After the block, holds how much each field of `sg.stats()` grew."""
    before, change = asdict(sg.stats()), SimpleNamespace()
    yield change
    vars(change).update({name: value - before[name] for name, value in asdict(sg.stats()).items()})


def kernels_run(function, *args, **kwargs):
    """The function's result, and the names of the kernels that it launched."""
    with sg.profile() as profile:
        result = function(*args, **kwargs)
    return result, [kernel.name for kernel in profile.kernels]


def shaders_run(function, *args):
    """The function's result under a new `jit`, and by name the template parameters of each shader that it launched."""
    jitted = sg.jit(function)
    result, names = kernels_run(jitted, *args)
    launches = jitted._traced(args, {}).plan.launches
    assert {launch.name for launch in launches} <= set(names)
    return result, {launch.name: dict(launch.program.parameters) for launch in launches}


def peak_host_bytes(function, *args, **kwargs):
    """The most that Python and NumPy held at once for the call."""
    tracemalloc.start()
    try:
        function(*args, **kwargs)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, timeout=300, **environment):
    """Run code in a new interpreter, which can import `tests`."""
    if has_hardware_gpu():
        timeout = None  # it would kill the child, perhaps with work in flight
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **environment}, cwd=ROOT, capture_output=True, text=True, timeout=timeout, check=False,
    )  # fmt: skip
    assert not vulkan_messages(result.stdout), result.stdout
    return result


def run_on(backend, code, timeout=300, **environment):
    """Run code in a new interpreter as under `using(backend)`, with `np` and `sg` imported. It must end silently."""
    with using(backend):
        pass
    settings = {"cpu_forward": False, "strict": True, **SETTINGS[backend]}
    prelude = f"import numpy as np, shadergrad as sg; sg.configure(**{settings})\n"
    result = run_python(prelude + textwrap.dedent(code), timeout, **environment)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout


def runtime():
    """The current device's backend, pool and programs."""
    return sg.asarray(0).device._runtime


def limits():
    """The current device's."""
    return sg.asarray(0).device._target(current_options()).limits


def has_matrices(dtype):
    """Whether the cooperative kernels take this type's products from the tiled ones."""
    return any(shape.operands == getattr(dtype, "__name__", str(dtype)) for shape in limits().matrix_shapes)


def forget_programs():
    """Make the current device compile afresh, whatever other tests have run."""
    runtime().programs.clear()
    sg.empty_cache()
