import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.options import Options, current_options
from tests.support import assert_same, counting, kernels_run, run_python


def test_defaults():
    defaults = Options()
    assert defaults.cpu_forward and defaults.shape_uniforms and defaults.parallel_compile and defaults.fast_kernels
    assert (defaults.strict, defaults.gl_stage, defaults.device) == (False, "auto", None)


def test_blocks_nest_and_end_even_on_an_error():
    before = current_options()
    with pytest.raises(KeyError), sg.options(strict=True, cpu_forward_limit=5):
        with sg.options(cpu_forward_limit=7):
            assert (current_options().strict, current_options().cpu_forward_limit) == (True, 7)
        assert current_options().cpu_forward_limit == 5
        raise KeyError
    assert current_options() == before


def test_configure_reaches_other_threads_and_open_blocks_but_a_block_stays_in_its_thread():
    before = current_options()
    try:
        with sg.options(memory_limit=9), ThreadPoolExecutor(1) as pool:
            sg.configure(cpu_forward_limit=3, memory_limit=4)
            here, there = current_options(), pool.submit(current_options).result()
    finally:
        sg.configure(cpu_forward_limit=before.cpu_forward_limit, memory_limit=before.memory_limit)
    assert (here.cpu_forward_limit, here.memory_limit, there.cpu_forward_limit, there.memory_limit) == (3, 9, 3, 4)


def test_a_block_stays_in_its_task():
    async def task(limit):
        with sg.options(cpu_forward_limit=limit):
            await asyncio.sleep(0)
            return current_options().cpu_forward_limit

    async def both():
        return await asyncio.gather(task(1), task(2))

    assert asyncio.run(both()) == [1, 2]


def test_environment():
    code = """
        import shadergrad as sg
        from shadergrad.core.options import current_options
        print(sg.ones(1).device, current_options().strict, current_options().cpu_forward_limit)
    """
    result = run_python(code, SHADERGRAD_DEVICE="cpu", SHADERGRAD_STRICT="yes", SHADERGRAD_CPU_FORWARD_LIMIT="12")
    assert result.stdout.split() == ["cpu", "True", "12"]
    assert "SHADERGRAD_STRICT='perhaps'" in run_python(code, SHADERGRAD_STRICT="perhaps").stderr


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("stricter", True, TypeError),
        ("strict", 1, TypeError),
        ("device", 0, TypeError),
        ("cpu_forward_limit", -1, ValueError),
        ("gl_stage", "vertex", ValueError),
    ],
)
def test_bad_options_change_nothing(name, value, error):
    before = current_options()
    with pytest.raises(error, match=name):
        sg.configure(**{"shape_uniforms": False, name: value})
    with pytest.raises(error, match=name), sg.options(**{name: value}):
        pass
    assert current_options() == before


def test_strict_refuses_a_fallback_that_is_otherwise_counted(gpu_backend):
    x = sg.asarray([1.0, 2.0], dtype=sg.float64)
    with sg.options(strict=False), counting() as change:
        assert_same(x + x, np.array([2.0, 4.0]))
    assert (change.fallbacks, change.launches) == (1, 0)
    with pytest.raises(sg.BackendError, match=r"add: .*float64.*strict"):
        x + x


def test_fast_kernels_off_gives_the_generic_kernel(gpu_backend):
    a = np.ones((128, 128), np.float32)
    fast, fast_names = kernels_run(sg.matmul, a, a)
    with sg.options(fast_kernels=False):
        generic, generic_names = kernels_run(sg.matmul, a, a)
    assert generic_names == ["matmul"] != fast_names
    assert_same(fast, generic)
