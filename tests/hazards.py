"""A pytest plug-in that keeps the tests from harming a GPU, which other people's programs may share.

A test is `hazardous` if it forks, sends or awaits a signal, exits with work in flight, exhausts memory or provokes a
device loss. A software driver takes all of that with its process; a real one can stay broken until it is reset.
"""

import faulthandler
import functools
import inspect
import re
import sys
import threading

import pytest

import shadergrad as sg

# Searched for in a test's text, because most of these calls are in code that it hands to another interpreter.
HAZARDOUS_CALL = re.compile(
    r"\b(os\.(fork|kill|killpg|_exit)|signal\.(alarm|setitimer|pthread_kill|raise_signal)|interrupt_main)\b"
    r"|\.(send_signal|terminate|kill)\(|\b(device|renderer)\.destroy\(|get_context\(.fork"
)


@functools.cache
def has_hardware_gpu():
    return any(device.backend != "cpu" and not device.is_software for device in sg.devices())


@functools.cache
def _hazardous_call(function):
    found = HAZARDOUS_CALL.search(inspect.getsource(function))
    return found and found[0]


def pytest_addoption(parser):
    parser.addoption("--hazardous", action="store_true", help="run the hazardous tests on a hardware GPU too")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if not item.get_closest_marker("hazardous"):
        if isinstance(item, pytest.Function) and (call := _hazardous_call(item.function)):
            pytest.fail(f"a test that uses `{call}` must be marked `hazardous`", pytrace=False)
    elif item.get_closest_marker("gpu"):
        pytest.fail("a `hazardous` test can't be in the `gpu` subset", pytrace=False)
    elif has_hardware_gpu() and not item.config.getoption("--hazardous"):
        # Any hardware at all, since the test or a process that it starts may use a device other than its backend's.
        pytest.skip("may harm a hardware GPU; --hazardous runs it")


@pytest.hookimpl(tryfirst=True)
def pytest_timeout_set_timer(item, settings):
    """pytest-timeout ends a test by a signal or by `os._exit`. On hardware, say where it is, and start no other."""
    if not has_hardware_gpu():
        return None

    def report():
        item.session.shouldfail = f"{item.nodeid} ran for more than {settings.timeout:g} s on a hardware GPU"
        with item.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            print(f"\n{item.session.shouldfail}", file=sys.stderr, flush=True)
            faulthandler.dump_traceback(sys.__stderr__)

    timer = threading.Timer(settings.timeout, report)
    timer.daemon, item.cancel_timeout = True, timer.cancel
    timer.start()
    return True
