"""Missing, old and lost devices, and the traps that each library sets."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.backends.webgpu import backend as webgpu
from tests.support import assert_same, run_on, run_python, runtime, using

NO_DRIVERS = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES", "__EGL_VENDOR_LIBRARY_FILENAMES"], os.devnull)


@pytest.mark.skipif(sys.platform != "linux", reason="hides drivers from Linux's loaders")
@pytest.mark.parametrize("missing", ["drivers", "packages"])
def test_without_a_driver_the_cpu_serves_with_one_warning(missing):
    code = f"""
        import sys, warnings
        if {missing == "packages"}:
            sys.modules["wgpu"] = sys.modules["moderngl"] = None
        warnings.simplefilter("always", RuntimeWarning)
        import shadergrad as sg
        print(sg.ones(2).sum().item(), sg.jit(sg.abs)(sg.asarray(-3)).item(), *sg.devices())
        for name in ("webgpu", "opengl"):
            try:
                sg.ones(1, device=name)
            except sg.BackendError as error:
                print(error)
    """
    result = run_python(code, DISPLAY="", SHADERGRAD_DEVICE="", **NO_DRIVERS)
    first, *errors = result.stdout.splitlines()
    assert first == "2.0 3 cpu" and len(errors) == 2, result.stderr
    advice = (
        ["mesa-vulkan-drivers", "libegl1"] if missing == "drivers" else ["pip install wgpu", "pip install moderngl"]
    )
    assert all(words in error and error in result.stderr for words, error in zip(advice, errors, strict=True))
    assert result.stderr.count("Warning") == 1 and result.stderr.count("\n") <= 4, result.stderr


@pytest.mark.parametrize("version", ["3.3", "4.1"])
def test_opengl_without_compute_shaders_uses_the_fragment_stage(version):
    with using("opengl-fragment"):
        if not sg.ones(1).device.is_software:
            pytest.skip("only Mesa can pose as an older version")
    code = """
        sg.configure(gl_stage="auto")
        x = sg.ones((8, 8), dtype=sg.float16)
        with sg.profile():
            print((x @ x).sum().item())
        try:
            with sg.options(gl_stage="compute"):
                x + 1
        except sg.BackendError as error:
            print(error)
    """
    glsl = version.replace(".", "") + "0"
    total, error = run_on(
        "opengl-fragment", code, MESA_GL_VERSION_OVERRIDE=version, MESA_GLSL_VERSION_OVERRIDE=glsl
    ).splitlines()
    assert total == "512.0" and "needs OpenGL 4.3" in error


def test_a_wgpu_that_fails_to_import_leaves_the_other_backends():
    code = """
        import logging
        logging.getLogger("wgpu")  # wgpu asserts that it is the first to ask
        print("cpu" in map(str, sg.devices()))
    """
    assert run_on("cpu", code) == "True\n"


@pytest.mark.hazardous
def test_a_lost_device_raises_from_then_on_and_others_go_on(gpu_backend):
    code = """
        import contextlib, logging, wgpu
        logging.getLogger("wgpu").disabled = True

        x, function = sg.arange(4.0), sg.jit(lambda x: x * 2)
        y = function(x)
        backend = x.device._runtime.backend
        if x.device.backend == "webgpu":
            backend.device.destroy()
        elif x.device.backend == "vulkan":
            backend._device.vk.QueueSubmit = lambda *_: -4  # VK_ERROR_DEVICE_LOST
            with contextlib.suppress(sg.BackendError):
                sg.synchronize()
        else:
            with backend.context:
                backend.context.gl.glDrawArrays(0xFFFF, 0, 0)  # a launch that the driver drops
        for use in (lambda: sg.arange(5000.0), y.numpy, lambda: function(x), lambda: sg.sin(x), sg.synchronize):
            try:
                use()
            except sg.BackendError as error:
                print("lost" in str(error))
        print(sg.ones(2, device="cpu").sum().item())
    """
    assert run_on(gpu_backend, code).split() == ["True"] * 5 + ["2.0"]


@pytest.mark.hazardous
def test_a_batch_that_wgpu_refuses_is_an_error_and_no_abort():
    code = """
        x = sg.arange(4.0)
        batch = x.device._runtime.backend._queue.batch
        batch.append((*batch[0][:3], 70_000, 1, 0, None))
        for _ in range(2):
            try:
                x.numpy()
            except sg.BackendError as error:
                print("lost" in str(error))
    """
    assert run_on("webgpu", code).split() == ["True", "True"]


@pytest.mark.gpu
def test_an_upload_into_a_recycled_block_waits_for_the_launches_that_read_it(gpu_backend):
    results = [sg.asarray(np.full(100, n, np.float32)) * 2 for n in range(30)]
    assert [result.numpy()[0] for result in results] == list(range(0, 60, 2))


@pytest.mark.gpu
def test_memory_freed_under_queued_launches_is_still_seen_by_them(gpu_backend):
    function = sg.jit(lambda x: (x + 1).sum())
    for n in range(3):
        sg.synchronize()
        result = function(sg.full(10, float(n)))
        runtime().call(runtime().pool.trim)
        assert result.item() == 10 * (n + 1)


@pytest.mark.gpu
def test_a_launch_never_writes_a_block_that_it_reads(gpu_backend):
    def flips(x):
        for _ in range(5):
            x = sg.flip(x + x)
        return x

    x = np.arange(1000, dtype=np.float32)
    assert_same(flips(sg.asarray(x)), x[::-1] * 32)
    assert_same(sg.jit(flips)(x), x[::-1] * 32)


def test_an_empty_tensor_can_be_an_operand(gpu_backend):
    empty = sg.asarray(np.ones((2, 0))).to_device(sg.ones(1).device)
    sg.full((2, 3), np.nan)  # left in the pool
    assert_same(empty @ sg.ones((0, 3)), np.zeros((2, 3), np.float32))
    assert_same(sg.concat([empty, sg.ones((2, 3))], axis=1), np.ones((2, 3), np.float32))


@pytest.mark.slow
@pytest.mark.gpu
def test_more_than_65535_groups(compute_backend):
    size = 4 * 256 * 65536 + 5
    x = sg.full(size, 3, dtype=sg.uint8) + 1
    assert (x.numpy() == 4).all()
    del x
    sg.empty_cache()


def test_uploads_and_launches_dont_pile_up_unsent(monkeypatch):
    monkeypatch.setattr(webgpu, "_TRANSFER_BYTES", 1 << 16)
    with using("webgpu"):
        backend, array = runtime().backend, np.arange(100_001, dtype=np.float32)
        x = sg.asarray(array).to_device("webgpu")
        assert backend._staged_bytes <= 1 << 16
        assert_same(x, array)
        y = sg.asarray([0.0])
        for _ in range(500):
            y = y + 1
        assert len(backend._queue.batch) < webgpu._LONGEST_BATCH and y.item() == 500


@pytest.mark.parametrize("name", ["opengl-fragment", "opengl-compute"])
def test_opengl_binding_nests_and_follows_the_thread(name):
    with using(name):
        x, context = sg.arange(3.0), runtime().backend.context
        y = x + 1
        with context:
            assert x.tolist() == [0, 1, 2]
            assert context._system.current_context()
        assert not context._system.current_context()
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(y.tolist).result() == [1, 2, 3]


@pytest.mark.parametrize("name", ["opengl-fragment", "opengl-compute"])
def test_opengl_launches_share_a_binding(name, monkeypatch):
    with using(name):
        backend, bindings = runtime().backend, []
        totals = [sg.arange(float(size)) for size in (3, 5)]  # one program, with two sets of uniforms

        def count_up():
            for step in range(200):
                totals[step % 2] += 1

        count_up()
        bind = backend.context._system.bind
        monkeypatch.setattr(backend.context._system, "bind", lambda state: bindings.append(state) or bind(state))
        count_up()
        assert 0 < len(bindings) < 10 and len(backend._batch) < 32
        assert [total.tolist() for total in totals] == [[200, 201, 202], [200, 201, 202, 203, 204]]


@pytest.mark.parametrize("seconds", [0, 1e-6, 60])
def test_a_webgpu_read_ends_with_the_work_however_long_it_polls(monkeypatch, seconds):
    with using("webgpu"):
        monkeypatch.setattr(runtime().backend._queue.pace, "spin_seconds", seconds)
        x = sg.ones((200, 200))
        assert_same(x @ x @ x, np.full((200, 200), 40_000, np.float32))


@pytest.mark.gpu
def test_synchronize_leaves_webgpu_with_nothing_to_do(monkeypatch):
    from wgpu.backends.wgpu_native._ffi import ffi, lib

    with using("webgpu"):
        queue, done = runtime().backend._queue, []
        monkeypatch.setattr(queue.pace, "spin_seconds", 60)
        note = ffi.callback("WGPUQueueWorkDoneCallback", lambda *_: done.append(True))
        x = sg.ones((600, 600))
        x @ x @ x
        runtime().backend.flush()
        lib.wgpuQueueOnSubmittedWorkDone(
            queue._queue, {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": note}
        )
        sg.synchronize()
        found = list(done)
        x.numpy()  # the callback must run while it exists
    assert found == [True]


def test_a_context_that_cant_be_bound_is_an_error_and_not_garbage(monkeypatch):
    with using("opengl-fragment"):
        x = sg.arange(3.0)
        with monkeypatch.context() as patch, pytest.raises(sg.BackendError, match="made current"):
            patch.setattr(runtime().backend.context._system, "bind", lambda state: False)
            x.numpy()
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(x.tolist).result(30) == [0, 1, 2]


@pytest.mark.slow
def test_tensors_past_one_binding_at_webgpus_default_limits(gpu_backend):
    if gpu_backend == "opengl-fragment":
        pytest.skip("a tensor is one texture")
    code = """
        x = sg.asarray(np.arange(34_000_000, dtype=np.int32))
        limits = x.device._runtime.backend.limits(sg.core.options.current_options())
        least = (4, 128) if x.device.backend == "vulkan" else (8, 256)
        assert (limits.page_bytes, limits.bindings, limits.threads, limits.shared_bytes) == (128 << 20, *least, 16384)
        print(((x + 1).numpy() == np.arange(1, 34_000_001, dtype=np.int32)).all())
    """
    assert run_on(gpu_backend, code, SHADERGRAD_PORTABLE_LIMITS="1") == "True\n"


def test_a_small_texture_limit():
    code = """
        x = np.arange(901 * 16, dtype=np.float32).reshape(1, 901, 4, 4) % 7
        y = sg.nn.depthwise_conv2d(x, np.ones((901, 1, 3, 3)), padding=1).numpy()
        assert (y[..., 1, 1] == x[..., :3, :3].sum(axis=(2, 3))).all()
        assert (sg.ones(4 * 128 * 128).numpy() == 1).all()
        try:
            sg.ones(4 * 128 * 128 + 1)
        except MemoryError as error:
            print(error)
    """
    assert "65,536 elements" in run_on("opengl-fragment", code, SHADERGRAD_MAX_TEXTURE_SIZE="128")
