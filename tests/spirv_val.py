"""Checking SPIR-V with Khronos's validator, and the fixture that does so for every module written."""

import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest

_VALIDATE = ["spirv-val", "--target-env", "vulkan1.1"]
_MATRIX_EXTENSION = b"SPV_KHR_cooperative_matrix"


@cache
def is_recent():
    """Whether it takes a folder. Those that do also know cooperative matrices and bfloat16."""
    if not shutil.which("spirv-val") and not os.environ.get("CI"):
        pytest.skip("needs spirv-val (Debian and Ubuntu: apt install spirv-tools)")
    return "directory" in subprocess.run(["spirv-val", "--help"], capture_output=True, text=True, check=False).stdout


def _complaint(path):
    result = subprocess.run([*_VALIDATE, path], capture_output=True, text=True, check=False)
    return f"{path.stem}: {result.stdout}{result.stderr}" if result.returncode else ""


def spirv_errors(modules):
    """What is wrong with {module: its kernel's name}. An old validator leaves out those with cooperative matrices."""
    with tempfile.TemporaryDirectory() as folder:
        for number, (module, name) in enumerate(modules.items()):
            if is_recent() or _MATRIX_EXTENSION not in module:
                Path(folder, f"{number} {name[:100]}.spv").write_bytes(module)
        if is_recent() and not _complaint(Path(folder)):
            return ""
        with ThreadPoolExecutor(2) as pool:
            return "".join(pool.map(_complaint, sorted(Path(folder).iterdir())))


@pytest.fixture(scope="session", autouse=True)
def _validate_spirv(request):
    if not request.config.getoption("--validate-spirv"):
        yield
        return
    from shadergrad.shaders.spirv.module import Module

    modules, finished = {}, Module.finished

    def record(self, entry, shader):
        module = finished(self, entry, shader)
        modules[module] = shader.name
        return module

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Module, "finished", record)
        yield
    assert not (errors := spirv_errors(modules)), errors
