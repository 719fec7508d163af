"""A pytest plug-in for Vulkan's validation layer. It prints what it finds, and a test under which it does so fails."""

import os
import re
from pathlib import Path

import pytest

import shadergrad as sg

_MESSAGE = re.compile(r"^.*Validation (?:Error|Warning|Performance Warning): .*\n?.*", re.MULTILINE)
_ENVIRONMENT = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_SETTINGS_PATH": str(Path(__file__).with_name("backends") / "vulkan" / "vk_layer_settings.txt"),
    "SHADERGRAD_ROBUST_ACCESS": "1",
}
_OLD_SYNCHRONIZATION_CHECKS = (
    "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    "VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT",
)


def vulkan_messages(output):
    return _MESSAGE.findall(output)


def pytest_addoption(parser):
    parser.addoption(
        "--validate-vulkan", action="store_true", help="use the validation layer, with its synchronisation checks"
    )


def pytest_configure(config):
    """Through the environment, so that the processes which tests start have it too."""
    if not config.getoption("--validate-vulkan"):
        return
    if config.getoption("capture") != "fd":
        raise pytest.UsageError("--validate-vulkan reads the layer's messages from the captured output")
    os.environ.update(_ENVIRONMENT)
    sg.configure(robust_access=True)  # this process read its options when conftest.py was imported
    if "VK_KHRONOS_VALIDATION_VALIDATE_SYNC" not in os.environ:  # a new layer warns of the old way to ask
        os.environ["VK_LAYER_ENABLES"] = os.pathsep.join(_OLD_SYNCHRONIZATION_CHECKS)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if item.config.getoption("--validate-vulkan") and not report.failed:
        output = dict(report.sections).get(f"Captured stdout {report.when}", "")
        if messages := vulkan_messages(output):
            report.outcome, report.longrepr = "failed", "\n".join(messages[:10])
    return report
