"""The ctypes declarations against Khronos's header. A C compiler is the judge."""

import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from shadergrad.backends.vulkan import api
from shadergrad.backends.vulkan.declaring import Structure

pytestmark = pytest.mark.validated
STRUCTURES = {name: kind for name, kind in vars(api).items() if isinstance(kind, type) and issubclass(kind, Structure)}
CONSTANTS = {name: value for name, value in vars(api).items() if name.isupper() and isinstance(value, int)}
FUNCTIONS = api.GLOBAL_FUNCTIONS | api.INSTANCE_FUNCTIONS | api.DEVICE_FUNCTIONS


@pytest.fixture(scope="module")
def header():
    if "VULKAN_SDK" not in os.environ or not (shutil.which("cc") or os.environ.get("CI")):
        pytest.skip("needs a C compiler, and headers in VULKAN_SDK, as under `make test-mesa26`")
    return Path(os.environ["VULKAN_SDK"], "include", "vulkan", "vulkan_core.h")


def false_claims(header, claims):
    source = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    command = ["cc", "-fsyntax-only", f"-I{header.parent.parent}", "-include", header, "-x", "c", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    return result.stderr if result.returncode else ""


def test_a_false_claim_is_noticed(header):
    assert "VK_TIMEOUT == 3" in false_claims(header, ["VK_TIMEOUT == 3"])


def test_constants(header):
    assert len(CONSTANTS) > 40
    assert not false_claims(header, [f"VK_{name} == {value}" for name, value in CONSTANTS.items()])


def test_structures(header):
    tags = {tag.replace("_", ""): tag for tag in re.findall(r"VK_STRUCTURE_TYPE_(\w+)", header.read_text())}
    claims = []
    for name, kind in STRUCTURES.items():
        claims.append(f"sizeof(Vk{name}) == {ctypes.sizeof(kind)}")
        if kind.structure_type is not None:
            claims.append(f"VK_STRUCTURE_TYPE_{tags[name.upper()]} == {kind.structure_type}")
        for field, _ in kind._fields_:
            if not field.startswith("_"):
                claims.append(f"offsetof(Vk{name}, {field}) == {getattr(kind, field).offset}")
                claims.append(f"sizeof(((Vk{name} *) 0)->{field}) == {getattr(kind, field).size}")
    assert len(claims) > 400 and not false_claims(header, claims)


def test_functions(header):
    text, claims = header.read_text(), []
    for name, function in FUNCTIONS.items():
        result, parameters = re.search(rf"typedef (\w+) \(VKAPI_PTR \*PFN_vk{name}\)\((.*)\);", text).groups()
        assert result == ("VkResult" if function.has_result else "void"), name
        for parameter, kind in zip(parameters.split(","), function.parameters, strict=True):
            claims.append(f"sizeof({parameter.rpartition(' ')[0]}) == {ctypes.sizeof(kind)} /* {name} */")
            assert not (function.is_hot and kind is ctypes.c_uint64), f"{name} would get only 32 bits"
    assert not false_claims(header, claims)
