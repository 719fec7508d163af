"""What a driver may answer. The answers are faked: nothing here exhausts or loses a real device."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.backends.vulkan import api
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive, like_first_input
from shadergrad.shaders.dispatch import dispatch, gpu_kernel

pytestmark = pytest.mark.validated
MIB = 1 << 20


@pytest.mark.parametrize("call", ["QueueSubmit", "WaitForFences", "GetFenceStatus"])
def test_a_lost_device_raises_from_then_on(driver, call):
    x = sg.arange(4.0)
    driver.queue.send()
    driver.answer(call, api.ERROR_DEVICE_LOST)
    with pytest.raises(sg.BackendError, match=r"device is lost.*VK_ERROR_DEVICE_LOST"):
        (x + 1).numpy()
    driver.restore()
    for use in (x.numpy, lambda: x + 1, lambda: sg.sin(x), sg.synchronize):
        with pytest.raises(sg.BackendError, match="device is lost"):
            use()


def test_a_wait_has_a_limit(driver):
    x = sg.arange(4.0)
    driver.queue.pace.patience_seconds = 2
    driver.answer("WaitForFences", api.TIMEOUT)
    with pytest.raises(sg.BackendError, match=r"lost.*didn't finish within 2 seconds"):
        x.numpy()
    with pytest.raises(sg.BackendError, match="lost"):
        x + 1


def test_a_full_device_gives_smaller_slabs_and_then_a_memory_error(driver):
    kept = sg.ones(3)
    assert (kept + 1).tolist() == [2, 2, 2]
    room = [17 * MIB]

    def allocate(device, info, *rest):
        if info._obj.allocationSize > room[0]:
            return api.ERROR_OUT_OF_DEVICE_MEMORY
        room[0] -= info._obj.allocationSize
        return driver.real["AllocateMemory"](device, info, *rest)

    driver.vk.AllocateMemory = allocate
    tensors = []
    with pytest.raises(MemoryError, match=r"out of memory for [\d,]+ more bytes"):
        while True:
            tensors.append(sg.ones(MIB // 4))
    assert len(tensors) == 15 + 17 and room == [0]
    assert driver.calls["CreateBuffer"] - driver.calls["DestroyBuffer"] < 10
    del tensors[1:]
    assert (kept + 2).tolist() == [3, 3, 3] and (tensors[0] + 1).numpy().min() == 2


@pytest.mark.parametrize(
    "call",
    [
        "CreateBuffer", "AllocateMemory", "BindBufferMemory", "MapMemory", "CreateShaderModule",
        "CreateComputePipelines", "CreateDescriptorSetLayout", "CreateCommandPool", "AllocateCommandBuffers",
        "CreateFence", "CreateDescriptorPool", "AllocateDescriptorSets", "BeginCommandBuffer", "EndCommandBuffer",
    ],
)  # fmt: skip
def test_after_any_call_ran_out_of_memory_the_device_goes_on(driver, call):
    x = sg.asarray(np.arange(3, dtype=np.float32))
    driver.answer(call, api.ERROR_OUT_OF_HOST_MEMORY)
    with pytest.raises(MemoryError, match="out of memory"):
        (x + 1).numpy()
    driver.restore()
    assert (x + 1).tolist() == [1, 2, 3]


def test_a_pipeline_that_the_driver_refuses_names_its_kernel(driver):
    x = sg.ones((2, 2))
    driver.answer("CreateComputePipelines", api.ERROR_UNKNOWN)
    with pytest.raises(sg.BackendError, match=r"(?s)kernel \w+ doesn't compile.*VK_ERROR_UNKNOWN"):
        x @ x
    driver.restore()
    assert (x @ x).tolist() == [[2, 2], [2, 2]]


def test_a_group_that_is_too_large_never_reaches_the_driver(driver, scratch_registry):
    wide, text = Primitive("wide", like_first_input), "fn work(group: i32, thread: i32) { store(0, x_at(0)); }\n"
    gpu_kernel(wide)(lambda call, x: dispatch(call, text, {"x": x}, {}, unit="group", count=1, threads=1 << 14))
    with pytest.raises(sg.BackendError, match="16,384 threads"):
        apply(wide, None, sg.asarray([1.0]))
    assert driver.calls["CreateShaderModule"] == 0
