import asyncio
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive, like_first_input
from shadergrad.shaders.dispatch import dispatch, gpu_kernel
from tests.support import assert_close, counting, forget_programs, runtime, using

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)


def steps(xp, x, w):
    return xp.exp(x + w.T * 2).sum(axis=0), xp.tanh(x).T, xp.cumsum(x, axis=1)


def model():
    w = sg.asarray(X.T)
    return sg.jit(lambda x: steps(sg, x, w))


def check(function):
    for actual, expected in zip(function(X), steps(np, X, X.T), strict=True):
        assert_close(actual, expected)


@pytest.fixture
def cold(gpu_backend):
    forget_programs()


@pytest.fixture
def gate(cold, monkeypatch):
    """Holds every compile back until it is set."""
    event, original = threading.Event(), runtime().backend.compile
    monkeypatch.setattr(runtime().backend, "compile", lambda *args: event.wait(60) and original(*args))
    yield event
    event.set()


@pytest.mark.gpu
@pytest.mark.parametrize("parallel", [True, False])
def test_it_compiles_all_without_running_or_uploading(cold, parallel):
    function = model()
    with sg.options(parallel_compile=parallel), counting() as change:
        function.precompile(sg.Spec((3, 4)) if parallel else sg.asarray(X)).wait()
    assert change.programs_compiled >= 4
    assert (change.launches, change.uploads, change.downloads) == (0, 0, 0) and change.bytes_in_use <= 0
    with counting() as change:
        check(function)
    assert change.programs_compiled == 0


def test_it_returns_at_once_and_can_be_polled_waited_for_or_awaited(gate):
    handle = model().precompile(X)
    assert not handle.done()
    with pytest.raises(TimeoutError):
        handle.wait(0.01)

    async def wait_while_the_loop_runs():
        asyncio.get_running_loop().call_later(0.01, gate.set)
        await handle

    asyncio.run(wait_while_the_loop_runs())
    assert handle.done()


def test_on_the_cpu_it_is_done_at_once():
    with using("cpu"):
        function = model()
        assert function.precompile(X).done()
        check(function)


def test_models_at_once_compile_what_they_share_once_and_a_warm_cache_compiles_nothing(gate):
    functions = [model(), model(), sg.jit(sg.cos)]
    with counting() as change:
        handles = [function.precompile(X) for function in functions]
        gate.set()
        check(functions[1])
        for handle in handles:
            handle.wait()
    assert change.programs_compiled == len(runtime().programs)
    gate.clear()
    assert model().precompile(X).done()


@pytest.mark.gpu
def test_from_several_threads(cold, gpu_backend):
    def work(_):
        with using(gpu_backend):
            function = model()
            function.precompile(X).wait()
            check(function)

    with counting() as change, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert change.programs_compiled == len(runtime().programs)


@pytest.mark.parametrize("parallel", [True, False])
def test_a_first_call_hands_over_its_programs_together(cold, monkeypatch, parallel):
    batches, original = [], runtime().backend.compile
    monkeypatch.setattr(runtime().backend, "compile", lambda *args: batches.append(args) or original(*args))
    with sg.options(parallel_compile=parallel):
        sg.jit(lambda x: steps(sg, x, x.T))(X)
    ((programs, was_parallel),) = batches
    assert len(programs) >= 3 and was_parallel == parallel


def test_webgpu_compiles_on_threads(monkeypatch):
    with using("webgpu"):
        forget_programs()
        compiler, both_inside = runtime().backend._compiler, threading.Barrier(2, timeout=60)
        original = compiler._compile
        monkeypatch.setattr(os, "cpu_count", lambda: 2)
        monkeypatch.setattr(compiler, "_compile", lambda *args: (both_inside.wait(), original(*args))[1])
        assert_close(sg.jit(lambda x: (sg.sin(x), sg.cos(x)))(X)[1], np.cos(X))


@pytest.mark.parametrize("stage", ["opengl-fragment", "opengl-compute"])
@pytest.mark.parametrize("extension", [True, False])
def test_opengl_links_all_before_it_asks_about_any(monkeypatch, stage, extension):
    with using(stage):
        forget_programs()
        backend, calls = runtime().backend, []
        if extension and not backend._compiler.can_poll:
            pytest.skip("the driver has no parallel_shader_compile")
        if not extension:
            monkeypatch.setattr(backend.context, "extensions", set())
            with backend.context:
                monkeypatch.setattr(backend, "_compiler", type(backend._compiler)(backend.context))

        def spy(name, label):
            original = getattr(backend.context.gl, name)
            monkeypatch.setattr(backend.context.gl, name, lambda *args: calls.append(label(args)) or original(*args))

        with backend.context:
            spy("glLinkProgram", lambda _: "1 link")
            spy("glGetProgramiv", lambda args: "2 poll" if args[1] == 0x91B1 else "3 check")
            spy("glGetUniformLocation", lambda _: "3 check")
        assert_close(sg.jit(lambda x: (sg.sin(x), sg.cos(x), x.T))(X)[1], np.cos(X))
    assert calls == sorted(calls) and calls.count("1 link") == 3 and ("2 poll" in calls) == extension


@pytest.fixture
def broken(scratch_registry):
    primitive = Primitive("broken", like_first_input)
    text = "fn value(i: i32) -> f32 {\n    return x_at(i) + undeclared;\n}\n"
    gpu_kernel(primitive)(lambda call, x: dispatch(call, text, {"x": x}, {}, name="typo"))
    return sg.jit(lambda x: apply(primitive, None, x).sum())


@pytest.mark.gpu
def test_a_compile_error_names_the_kernel_and_shows_the_line(gpu_backend, broken):
    for attempt in (lambda: broken.precompile(X).wait(), lambda: broken(X), lambda: broken(X)):
        with pytest.raises(sg.BackendError, match=r"kernel typo .*\nline \d+: return x_at\(i\) \+ undeclared;"):
            attempt()
    check(model())


def driver_objects():
    backend = runtime().backend
    if hasattr(backend, "context"):
        with backend.context:
            return sum(backend.context.gl.glIsProgram(n) + backend.context.gl.glIsShader(n) for n in range(1, 20_000))
    from wgpu.backends.wgpu_native._helpers import generate_report

    return sum(kind["kept"] for kind in generate_report()["hub"].values())


@pytest.mark.slow
def test_it_leaks_nothing(gpu_backend, broken):
    def cycle():
        forget_programs()
        gc.collect()
        with pytest.raises(sg.BackendError):
            broken.precompile(X).wait()
        sg.jit(lambda x: (x + 1, x * x)).precompile(X).wait()
        for thread in threading.enumerate():
            if thread.name == "shadergrad-compile":
                thread.join()
        threads = sum(thread.name != "shadergrad-copy" for thread in threading.enumerate())  # those leave when idle
        return driver_objects(), threads, sg.stats().bytes_in_use

    counts = [cycle() for _ in range(6)]
    assert counts[3] == counts[5]  # a program is released a compile or two after its last use
