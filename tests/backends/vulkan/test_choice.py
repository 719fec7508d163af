"""Finding, choosing and describing the device."""

import os
import pickle
import sys

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.backends.vulkan.device import best_family
from shadergrad.core.options import current_options
from shadergrad.core.runtime.backend import MatrixShape
from tests.support import assert_same, run_on, run_python, runtime, using

# Makes a backend's software devices pass for hardware.
POSING = """
import sys, warnings
warnings.simplefilter("ignore")
from shadergrad.core.runtime import discovery

def pose(name, is_software):
    entry = discovery._entries[name]
    discover = entry.discover
    entry.discover = lambda: [adapter._replace(is_software=is_software) for adapter in discover()]

sg.configure(device=None)
pose("opengl", True)
"""


@pytest.mark.parametrize(
    ("webgpu_is_software", "vulkan_is_software", "expected"),
    [(False, False, "webgpu False vulkan"), (False, True, "webgpu False webgpu"), (True, False, "cpu False vulkan")],
)
def test_the_default_never_loads_vulkan_and_fastest_takes_it_on_hardware(
    webgpu_is_software, vulkan_is_software, expected
):
    code = f"""
pose("webgpu", {webgpu_is_software}), pose("vulkan", {vulkan_is_software})
print(sg.ones(1).device, "shadergrad.backends.vulkan" in sys.modules, sg.ones(1, device="fastest").device)
"""
    assert run_on("vulkan", POSING + code).strip() == expected


@pytest.mark.gpu
def test_it_needs_neither_wgpu_nor_moderngl():
    code = """
        import sys
        print(sg.ones(2).sum().item(), {"wgpu", "moderngl", "cffi"} & set(sys.modules))
    """
    assert run_on("vulkan", code) == "2.0 set()\n"


@pytest.mark.skipif(sys.platform != "linux", reason="hides drivers from Linux's loader")
@pytest.mark.parametrize("missing", ["driver", "loader"])
def test_without_vulkan_the_error_says_what_to_install_and_fastest_is_the_default(missing):
    code = f"""
        import shadergrad as sg
        from shadergrad.backends.vulkan import instance
        if {missing == "loader"}:
            instance._LOADER = "libvulkan-missing.so"
        try:
            sg.ones(1, device="vulkan")
        except sg.BackendError as error:
            print(error)
        print(sg.ones(1, device="fastest").device is sg.ones(1).device)
    """
    result = run_python(code, SHADERGRAD_DEVICE="", VK_ICD_FILENAMES=os.devnull, VK_DRIVER_FILES=os.devnull)
    error, is_default = result.stdout.splitlines()
    assert error.startswith("vulkan: ") and "mesa-vulkan-drivers" in error and is_default == "True"


def test_a_plug_in_that_had_the_name_first_keeps_it():
    code = """
        from shadergrad.core.runtime.backend import Adapter
        sg.register_backend("vulkan", lambda: [Adapter("theirs", False, None)], interface_version=1)
        print(sg.asarray(1, device="vulkan").device.name)
    """
    assert run_on("cpu", code) == "theirs\n"


def test_it_is_listed_and_its_tensors_pickle():
    with using("vulkan"):
        x = sg.arange(3.0) + 1
    copy = pickle.loads(pickle.dumps(x))
    assert x.device in sg.devices() and copy.device is x.device
    assert_same(copy, np.float32([1, 2, 3]))


@pytest.mark.validated
def test_portable_limits_force_the_least_device():
    code = """
        backend = sg.asarray(0).device._runtime.backend
        limits, features = backend.limits(None), backend._device.features
        print(limits.threads, limits.bindings, limits.shared_bytes, limits.page_bytes >> 20, limits.subgroup_size)
        print(features.names, features.extensions, limits.matrix_shapes, "timestamp-query" in limits.features)
    """
    lines = run_on("vulkan", code, SHADERGRAD_PORTABLE_LIMITS="1").splitlines()
    assert lines == ["128 4 16384 128 0", "set() [] () False"]


@pytest.mark.validated
def test_matrix_shapes_come_with_all_that_their_kernels_need():
    with using("vulkan"):
        limits, name = runtime().backend.limits(current_options()), sg.ones(1).device.name
    assert bool(limits.matrix_shapes) == ("cooperative-matrix" in limits.features)
    assert bool(limits.subgroup_size) == ("subgroups" in limits.features)
    if limits.matrix_shapes:
        assert {"subgroups", "native-float16"} <= limits.features
    if "llvmpipe" in name and "lvp_icd" in os.environ.get("VK_DRIVER_FILES", "") and "VULKAN_SDK" in os.environ:
        assert MatrixShape("float16", 8, 8, 8) in limits.matrix_shapes  # or `make test-mesa26` would test nothing


def test_a_queue_that_only_computes_is_preferred():
    graphics, compute, transfer = 1, 2, 4
    assert best_family([graphics | compute | transfer, transfer, compute | transfer, compute]) == 2
    assert best_family([transfer, graphics | compute]) == 1
    assert best_family([graphics, transfer]) is None
