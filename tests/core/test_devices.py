import pickle

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.runtime import discovery
from shadergrad.core.runtime.backend import Adapter
from tests.support import assert_same, counting, run_python, using


@pytest.mark.gpu
def test_devices_are_listed_once_with_hardware_first_and_software_last(backend):
    found = sg.devices()
    assert found == sg.devices() and sg.ones(1).device in found
    assert len(set(map(str, found))) == len(found)
    assert all(device.name and device.backend in ("webgpu", "opengl", "vulkan", "cpu") for device in found)
    ranks = [2 if device.is_software else device.backend == "cpu" for device in found]
    assert ranks == sorted(ranks)


@pytest.mark.parametrize(("software", "expected"), [(False, "fast"), (True, "cpu")])
def test_the_default_is_a_hardware_gpu_or_else_the_cpu(monkeypatch, recwarn, software, expected):
    monkeypatch.setattr(discovery, "_entries", {"cpu": discovery._entries["cpu"]})
    monkeypatch.setattr(discovery, "_by_name", {})
    for name, priority in (("slow", 1), ("fast", 2)):
        sg.register_backend(name, lambda: [Adapter("chip", software, None)], interface_version=1, priority=priority)
    with sg.options(device=None):
        assert sg.asarray(1).device.backend == sg.asarray(2).device.backend == expected
    assert len(recwarn) == software


def test_a_device_is_named_by_string_index_or_item(backend):
    device = sg.ones(1).device
    for name in (device, device.backend, f"{device.backend}:0"):
        with sg.options(device=name):
            assert sg.ones(1).device is device
    assert pickle.loads(pickle.dumps(device)) is device
    with pytest.raises(sg.BackendError, match=f"no device {device.backend}:99"):
        sg.ones(1, device=f"{device.backend}:99")


@pytest.mark.parametrize("name", ["cuda", "", "webgpu:", "cpu:-1"])
def test_an_unknown_name_lists_the_known_ones(name):
    with pytest.raises(ValueError, match="webgpu, opengl, cpu"):
        sg.asarray(1, device=name)


@pytest.mark.parametrize("forward", [False, True])
def test_operands_on_two_devices_are_an_error_that_names_to_device(gpu_backend, forward):
    here, there = sg.asarray([1.0]), sg.asarray([2.0], device="cpu")
    with sg.options(cpu_forward=forward):
        for call in (sg.add, sg.jit(sg.add), lambda a, b: sg.jit(lambda x: x + b)(a), lambda a, b: sg.concat([a, b])):
            with pytest.raises(ValueError, match="to_device"):
                call(here, there)
        assert (here + there.to_device(here.device)).item() == 3


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "uint32", "int64", "float16", "float32"])
def test_every_type_goes_to_the_device_and_back_bit_for_bit(gpu_backend, dtype):
    for size in (1, 3, 300_007):
        data = np.random.default_rng(size).integers(0, 2 if dtype == "bool" else 256, (size, 8), np.uint8)
        array = data.view(dtype)[:, 0].copy()
        if array.dtype.kind == "f":
            array[np.isnan(array)] = np.inf
        x = sg.asarray(array).to_device(sg.ones(1).device)
        x._value.storage.host = None
        with counting() as change:
            assert x.numpy().tobytes() == array.tobytes()
        assert change.downloads == 1


def test_a_tensor_crosses_backends_and_opengl_stages():
    with using("opengl-fragment"):
        x = sg.arange(100_000.0) + 1
    with using("opengl-compute"):
        x = x + 1
    with using("webgpu"):
        assert_same(x.to_device("webgpu") + 1, np.arange(100_000, dtype=np.float32) + 3)


def test_import_is_light():
    code = "import sys, shadergrad; print(*{'wgpu', 'moderngl', 'onnx', 'asyncio', 'numpy.random'} & set(sys.modules))"
    result = run_python(code)
    assert (result.stdout.strip(), result.stderr) == ("", "")
