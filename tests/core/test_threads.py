import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shadergrad as sg
from tests.support import GPU_BACKENDS, assert_same, counting, run_on, small_integers, using

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs EGL")


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def on_threads(work):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(work, range(8)))


def shared_model():
    """A check that any thread may run on one model and its tensors."""
    rng = np.random.default_rng(0)
    weights, large = small_integers(rng, (6, 6)), small_integers(rng, 70_000)  # loses its host copy on upload
    w, shared = sg.asarray(weights), sg.asarray(large)
    model = sg.jit(lambda x: sg.nn.relu(x @ w.T).sum(axis=1))

    def check(seed):
        x = small_integers(np.random.default_rng(seed), (2 + seed % 2, 6))
        assert_same(model(x), np.maximum(x @ weights.T, 0).sum(axis=1))
        assert_same(w * seed, weights * seed)
        assert_same(shared[seed : seed + 3], large[seed : seed + 3])
        assert_same(shared, large)

    return check


@pytest.mark.gpu
def test_eight_threads_share_tensors_and_a_model(backend):
    check = shared_model()

    def work(thread):
        with using(backend, cpu_forward=thread % 4 == 0):
            for step in range(8):
                check(8 * thread + step)

    on_threads(work)


@pytest.mark.gpu
def test_all_backends_are_live_at_once():
    checks = {}
    for name in GPU_BACKENDS:
        with using(name):
            checks[name] = checks["opengl-fragment"] if name == "opengl-compute" else shared_model()

    def work(thread):
        for step in range(9):
            name = GPU_BACKENDS[(thread + step) % len(GPU_BACKENDS)]
            with using(name):
                checks[name](9 * thread + step)

    on_threads(work)


def test_no_count_is_lost(gpu_backend):
    x = sg.asarray([1.0], dtype=sg.float64)

    def work(_):
        with sg.options(strict=False, cpu_forward=False):
            for _ in range(500):
                x + x

    with counting() as change:
        on_threads(work)
    assert change.fallbacks == 4000


def test_a_tensor_may_die_on_any_thread(gpu_backend):
    gc.collect()
    with counting() as change:
        tensors = [[sg.full(100, n)] for n in range(8)]
        assert on_threads(lambda n: tensors[n].pop().numpy()[0]) == list(range(8))
    assert change.bytes_in_use == 0


BESIDE = """
    import threading
    import moderngl

    def work():
        x = sg.arange(5.0)
        assert sg.jit(lambda x: (x * 2).sum())(x).item() == 20
        assert (x.to_device("webgpu") + 1).tolist() == [1, 2, 3, 4, 5]
        sg.empty_cache()

    if {ours_first}:
        work()
    own = moderngl.create_context(standalone=True, **{settings})
    buffer, target = own.buffer(b"mine"), own.simple_framebuffer((2, 2))
    target.use()
    for run in (work, sg.devices, lambda: (thread := threading.Thread(target=work), thread.start(), thread.join())):
        run()
        target.clear(1.0, 0.0, 0.0)
        assert (buffer.read(), target.read(), own.error) == (b"mine", b"\\xff\\0\\0" * 4, "GL_NO_ERROR")
        assert moderngl.get_context() is own
    print("intact")
"""


@linux_only
@pytest.mark.gpu
@pytest.mark.parametrize(("name", "ours_first"), [("opengl-fragment", False), ("opengl-compute", True)])
def test_beside_the_users_own_context(name, ours_first):
    assert run_on(name, BESIDE.format(settings={"backend": "egl"}, ours_first=ours_first)) == "intact\n"


@pytest.fixture
def display():
    if not shutil.which("Xvfb") and not os.environ.get("CI"):
        pytest.skip("needs Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "64x64x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@pytest.mark.hazardous
@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("egl", [True, False], ids=["ours on EGL", "ours on GLX"])
def test_beside_the_users_glx_context(display, egl):
    hidden = {} if egl else {"__EGL_VENDOR_LIBRARY_FILENAMES": os.devnull}
    code = BESIDE.format(settings={}, ours_first=False)
    assert run_on("opengl-fragment", code, DISPLAY=display, **hidden) == "intact\n"
