"""Compiling pipelines. wgpu releases the GIL while the driver works, so threads compile side by side."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import wgpu

from shadergrad.backends.compiling import compile_each
from shadergrad.backends.webgpu import native
from shadergrad.shaders.program import Shader, compile_error
from shadergrad.shaders.wgsl import wgsl_source

# Tests set this to run the kernels that claim to stay in range with the driver's checks on.
TRUST_KERNELS = True


class Pipeline(NamedTuple):
    pipeline: Any
    layout: Any


class Compiler:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._layouts: dict[tuple[int, int], tuple[Any, Any]] = {}
        self._probe: Any = None

    def _layout(self, read: int, written: int) -> tuple[Any, Any]:
        if (read, written) not in self._layouts:
            kinds = ["uniform"] + ["read-only-storage"] * read + ["storage"] * written
            entries = [
                {"binding": binding, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for binding, kind in enumerate(kinds)
            ]
            entries[0]["buffer"] = {"type": "uniform", "has_dynamic_offset": True}
            group = self._device.create_bind_group_layout(entries=entries)
            self._layouts[read, written] = group, self._device.create_pipeline_layout(bind_group_layouts=[group])
        return self._layouts[read, written]

    def try_binding(self, buffer: Any) -> None:
        """Raise wgpu's error if a launch couldn't read this buffer. Launches bind with raw calls, which don't."""
        if self._probe is None:
            entry = {"binding": 0, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": "read-only-storage"}}
            self._probe = self._device.create_bind_group_layout(entries=[entry])
        self._device.create_bind_group(layout=self._probe, entries=[{"binding": 0, "resource": {"buffer": buffer}}])

    def _compile(self, shader: Shader) -> Pipeline | Exception:
        source = ""
        try:
            source = wgsl_source(shader)
            read, written = (sum(binding.pages for binding in side) for side in (shader.inputs, shader.outputs))
            group, layout = self._layout(read, written)
            module = native.shader_module(self._device, source, shader.trusted and TRUST_KERNELS)
            stage = {"module": module, "entry_point": "main"}
            return Pipeline(self._device.create_compute_pipeline(layout=layout, compute=stage), group)
        except Exception as error:
            location = re.search(r":(\d+):\d+", str(error))
            return compile_error(shader, source, str(error), int(location[1]) if location else None)

    def compile(self, shaders: Sequence[Shader], parallel: bool) -> list[Any]:
        return compile_each(shaders, self._compile, parallel)
