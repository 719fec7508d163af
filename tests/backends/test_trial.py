"""A driver is tried before it is trusted, and advice fits the system."""

import platform
import sys

import pytest

from shadergrad.backends import advice
from tests.support import run_python, using

# Software devices pose as hardware, and the launches of one backend are dropped or computed wrongly.
PRELUDE = """
    import warnings, shadergrad as sg
    from shadergrad.backends import trial
    from shadergrad.core.runtime import backend

    trial.Adapter = lambda name, _, start: backend.Adapter(name, False, start)
    is_right, text = trial._is_right, trial._TEXT

    def tried(started):
        is_faulty = type(started).__name__ == {faulty!r}
        trial._TEXT = text.replace("+ n", "- n") if is_faulty and {is_wrong} else text
        if is_faulty and not {is_wrong}:
            started.run = lambda *_: None
        return is_right(started)

    trial._is_right = tried
    sg.configure(device={asked!r})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        x = sg.arange(3.0) * 2
        print(x.device.backend, x.tolist(), *[warning.message for warning in caught], sep="\\n")
    try:
        sg.ones(1, device={name!r})
    except sg.BackendError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "faulty", "is_wrong", "asked", "serving"),
    [("webgpu", "WebGPUBackend", False, None, "opengl"), ("vulkan", "VulkanBackend", True, "fastest", "webgpu")],
)
def test_the_next_device_serves_with_a_warning(name, faulty, is_wrong, asked, serving):
    for needed in ("webgpu", "opengl-fragment", "vulkan"):
        with using(needed):
            pass
    result = run_python(PRELUDE.format(name=name, faulty=faulty, is_wrong=is_wrong, asked=asked))
    backend, values, warning, *faults, error = result.stdout.splitlines()
    assert (backend, values) == (serving, "[0.0, 2.0, 4.0]"), result.stderr
    assert f"through {serving}" in warning and error in faults[0]
    assert error.startswith(f"{name}: ") and "wrong numbers" in error


@pytest.mark.parametrize(
    ("system", "release", "backend", "words"),
    [
        ("linux", {"ID": "linuxmint", "ID_LIKE": "ubuntu debian"}, "webgpu", "apt install libvulkan1"),
        ("linux", {"ID": "fedora"}, "opengl", "dnf install mesa-libEGL"),
        ("linux", {"ID": "nixos"}, "vulkan", "Vulkan driver, or Mesa's"),
        ("win32", None, "webgpu", "your GPU's maker"),
        ("darwin", None, "vulkan", "device='webgpu'"),
    ],
)
def test_advice_fits_the_system(monkeypatch, system, release, backend, words):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: release)
    assert words in advice.driver_advice(backend)


def test_the_absence_of_moderngl_on_arm_is_explained(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert "no wheel for aarch64" in advice.moderngl_advice()
