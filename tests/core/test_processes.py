import os
import platform

import pytest

from tests.support import run_on

pytestmark = pytest.mark.hazardous
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
QUIET = {"PYTHONWARNINGS": "ignore:This process:DeprecationWarning"}  # Python's own warning against fork with threads


@forks
def test_after_fork_the_gpu_raises_the_cpu_works_and_children_exit_normally(gpu_backend):
    code = """
        import os, signal, sys, threading

        x, function = sg.arange(4.0), sg.jit(lambda x: x * 2)
        y = function(x) + 1
        backend, gate = x.device._runtime.backend, threading.Event()
        compile = backend.compile
        backend.compile = lambda *args: gate.wait() and compile(*args)
        pending = sg.jit(sg.sin).precompile(x)

        def use_the_gpu():
            other = "webgpu" if x.device.backend == "opengl" else "opengl"
            uses = [y.numpy, pending.wait, sg.synchronize, lambda: function(x), lambda: sg.cos(x)]
            for use in [*uses, lambda: sg.ones(1, device=other)]:
                try:
                    use()
                except sg.BackendError as error:
                    assert "spawn" in str(error)
                else:
                    sys.exit("no error")
            assert sg.ones(2, device="cpu").sum().item() == 2

        for work in (use_the_gpu, lambda: None):
            if not (child := os.fork()):
                signal.alarm(60)
                work()
                sys.exit()
            print(os.waitpid(child, 0)[1], flush=True)
        gate.set()
        print(y.tolist())
    """
    assert run_on(gpu_backend, code, **QUIET).splitlines() == ["0", "0", "[1.0, 3.0, 5.0, 7.0]"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs on_exit")
def test_a_forked_child_leaves_c_exit_handlers_to_its_parent_and_loses_no_output():
    code = """
        import atexit, ctypes, os, sys

        sg.ones(1).item()
        libc, text = ctypes.CDLL(None), b"C handler"
        libc.strdup.restype = ctypes.c_void_p
        libc["__cxa_atexit"](libc.puts, ctypes.c_void_p(libc.strdup(text)), None)  # stands for a driver's
        if not os.fork():
            atexit.register(print, "Python handler")
            libc.puts(b"C stream")
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """
    lines = run_on("webgpu", code, **QUIET).splitlines()
    assert sorted(lines[:2]) == ["C stream", "Python handler"] and lines[2:] == ["7", "C handler"]


@forks
def test_a_child_forked_before_any_driver_started_has_the_gpu():
    code = """
        import os

        sg.ones(1, device="cpu")
        if not os.fork():
            print(sg.ones(2).sum().item())
        else:
            assert os.wait()[1] == 0
    """
    assert run_on("webgpu", code, **QUIET) == "2.0\n"


def test_exit_is_silent_with_work_in_flight(gpu_backend):
    code = """
        import atexit, threading

        x = sg.ones((200, 200))
        cycle = [x @ x for _ in range(10)]
        cycle.append(cycle)

        def forever():
            while True:
                (x + 1).numpy()

        x + 1
        threading.Thread(target=forever, daemon=True).start()
        sg.jit(lambda x: (sg.sin(x), sg.cos(x))).precompile(x)
        atexit.register(lambda: print(sg.max(x).item()))
    """
    assert run_on(gpu_backend, code) == "1.0\n"
