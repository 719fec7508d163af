"""What backends/*/native.py assume of wgpu and moderngl. If an upgrade fails here, adapt that file and the pin."""

import inspect
import re

import numpy as np
import pytest

import shadergrad as sg
from tests.support import run_on, runtime, using

ADVICE = "has changed: adapt backends/{}/native.py, then the version range in pyproject.toml"


def test_wgpu():
    from wgpu.backends.wgpu_native import _api
    from wgpu.backends.wgpu_native._ffi import ffi, lib

    from shadergrad.backends.webgpu import native

    advice, source = ADVICE.format("webgpu"), inspect.getsource(native)
    for name in re.findall(r"\blibf?\.(\w+)", source):
        assert hasattr(lib, name), f"wgpu's {name} {advice}"
    for name in re.findall(r'ffi\.(?:new|cast)\("([^"]+)"', source):
        assert ffi.typeof(name), f"wgpu's {name} {advice}"
    assert ffi.typeof("WGPUBufferMapCallback").args[0] is ffi.typeof("WGPUMapAsyncStatus"), f"the callback {advice}"
    assert "libf is not None" in inspect.getsource(_api.GPUObjectBase._release), f"wgpu's finaliser {advice}"
    assert hasattr(_api.error_handler, "capture"), f"wgpu's error handler {advice}"
    with using("webgpu"):
        device = runtime().backend.device
        assert ffi.typeof(native.handle(device)) is ffi.typeof("WGPUDevice"), f"wgpu's _internal {advice}"
        module = native.shader_module(device, "@compute @workgroup_size(1) fn main() {}", trusted=True)
        assert device.create_compute_pipeline(layout="auto", compute={"module": module}), f"a module {advice}"
        assert (sg.asarray(np.float32([1])) + 1).item() == 2, f"a raw launch {advice}"


def test_moderngl():
    import moderngl

    from shadergrad.backends.opengl import native

    advice = ADVICE.format("opengl")
    assert hasattr(getattr(moderngl, "_store", None), "default_context"), f"moderngl._store {advice}"
    with using("opengl-fragment"):
        context = runtime().backend.context
        assert callable(getattr(context.moderngl.mglo._context, "load", None)), f"moderngl's loader {advice}"
        with context:
            size = native.Functions(context.moderngl).integer(0x0D33)
        assert size == context.moderngl.info["GL_MAX_TEXTURE_SIZE"], f"moderngl's loader {advice}"


@pytest.mark.parametrize("collects", [True, False])
def test_wgpu_loads_with_little_parsing_and_leaves_python_as_it_was(collects):
    code = f"""
        import gc, cffi, pycparser
        from cffi import cparser

        lengths, parse, parse_c = [], cparser.Parser._parse, pycparser.CParser.parse
        pycparser.CParser.parse = lambda parser, text: lengths.append(len(text)) or parse_c(parser, text)
        {collects} or gc.disable()
        assert (sg.arange(3) + 1).tolist() == [1, 2, 3]
        assert cparser.Parser._parse is parse and gc.isenabled() == {collects}
        _header, *others = sorted(lengths, reverse=True)
        assert len(others) > 20 and max(others) < 1000, "cffi has changed: adapt backends/webgpu/c_parsing.py"

        from wgpu.backends.wgpu_native._ffi import ffi, get_wgpu_header
        whole = cffi.FFI()
        whole.cdef(get_wgpu_header())
        for name in whole.list_types()[0]:
            if not name.startswith("WGPUProc"):
                assert repr(ffi.typeof(name + "*")) == repr(whole.typeof(name + "*")), name
    """
    assert run_on("webgpu", code) == ""
