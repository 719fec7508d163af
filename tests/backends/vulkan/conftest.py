from collections import Counter

import pytest

import shadergrad as sg
from shadergrad.backends.vulkan.instance import find_devices
from shadergrad.backends.vulkan_loader import runtime_directory
from shadergrad.core.options import current_options
from shadergrad.core.runtime import process
from shadergrad.core.runtime.backend import Adapter
from tests.support import using


class Driver:
    """A device of the test's own, whose calls are counted and can be replaced."""

    def __init__(self, physical):
        from shadergrad.backends.vulkan.backend import VulkanBackend

        self.device = sg.Device(
            "vulkan", 9, Adapter(physical.name, physical.is_software, lambda: VulkanBackend(physical))
        )
        self.backend = self.device._runtime.backend
        self.queue, self.vk = self.backend._queue, self.backend._device.vk
        self.real, self.calls = dict(vars(self.vk)), Counter()
        for name, function in self.real.items():
            setattr(self.vk, name, self._counted(name, function))

    def _counted(self, name, function):
        def call(*arguments):
            self.calls[name] += 1
            return function(*arguments)

        return call

    def answer(self, name, result):
        """From now on that call does nothing, and returns `result`."""
        setattr(self.vk, name, lambda *_: result)

    def restore(self):
        vars(self.vk).update(self.real)

    def close(self):
        """The backend leaves a device to the operating system, but a test run starts many."""
        self.restore()
        process.runtimes.remove(self.device._runtime)
        self.backend.retire("the test has ended")
        for batch in self.queue._under_way:
            self.vk.WaitForFences(self.backend._device.handle, 1, batch.fence_address, True, 10**9)


@pytest.fixture(scope="session")
def physical():
    with using("vulkan"), runtime_directory():
        if not sg.ones(1).device.is_software:
            pytest.skip("starts many devices and fakes the driver's answers, so it is for a software driver")
        return find_devices(current_options().portable_limits)[0]


@pytest.fixture
def driver(physical):
    started = Driver(physical)
    with using("vulkan", device=started.device):
        yield started
    started.close()
