"""Checking WGSL with Tint, and the fixture that does so for every program compiled. wgpu accepts what the standard
forbids, such as a barrier that some threads of a group might not reach."""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest

_HERE = Path(__file__).parent


def _output(*command, **keywords):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **keywords)
    assert not result.returncode, result.stderr
    return result.stdout


def wgsl_errors(sources):
    """What Tint objects to, once for each kernel and line. Empty if all is well."""
    sources = list(sources)
    dawn = _output("sh", _HERE.parent / ".ci" / "fetch-dawn").strip()
    with tempfile.TemporaryDirectory() as folder:
        _output("node", _HERE / "tint.mjs", dawn, found := Path(folder, "errors.json"), input=json.dumps(sources))
        errors, objections = {}, json.loads(found.read_bytes())
    for number, line, message in objections:
        lines = sources[number].splitlines()
        errors.setdefault((lines[0], lines[line - 1]), f"{lines[0]}: {message}")
    return "\n".join(sorted(errors.values()))


@pytest.fixture(scope="session", autouse=True)
def _validate_wgsl(request):
    if not request.config.getoption("--validate-wgsl"):
        yield
        return
    from shadergrad.backends.webgpu import native

    sources, shader_module = set(), native.shader_module

    def record(device, source, trusted):
        module = shader_module(device, source, trusted)
        sources.add(source)
        return module

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "shader_module", record)
        yield
    assert not (errors := wgsl_errors(sources)), errors
