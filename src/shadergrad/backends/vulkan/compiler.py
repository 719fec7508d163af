"""Compiling pipelines. The driver works without the GIL, so threads compile side by side."""

import contextlib
import ctypes
import threading
from collections import deque
from collections.abc import Sequence
from ctypes import byref
from functools import partial
from typing import Any

from shadergrad.backends.compiling import compile_each
from shadergrad.backends.vulkan import api
from shadergrad.backends.vulkan.declaring import Handle
from shadergrad.backends.vulkan.device import Device
from shadergrad.core.errors import BackendError
from shadergrad.core.runtime.backend import Limits
from shadergrad.shaders.program import Shader, compile_error
from shadergrad.shaders.spirv import spirv_module

_HEADER_WORDS = 5
_OP_CAPABILITY = 2 << 16 | 17  # its length and its opcode
_SUBGROUP_CAPABILITIES = {*range(61, 69), 6022}  # GroupNonUniform and its kinds, and CooperativeMatrixKHR


def _uses_subgroups(words: Any) -> bool:
    """A module lists its capabilities first."""
    at = _HEADER_WORDS
    while words[at] == _OP_CAPABILITY:
        if words[at + 1] in _SUBGROUP_CAPABILITIES:
            return True
        at += 2
    return False


class Layout:
    """A uniform buffer unless it `pushes`, then storage buffers. `template` fills a set from their descriptors."""

    def __init__(self, device: Device, storage_buffers: int, pushed_bytes: int) -> None:
        vk, stride = device.vk, ctypes.sizeof(api.DescriptorBufferInfo)
        self.pushes = pushed_bytes > 0
        kinds = [] if self.pushes else [api.DESCRIPTOR_TYPE_UNIFORM_BUFFER]
        kinds += [api.DESCRIPTOR_TYPE_STORAGE_BUFFER] * storage_buffers
        bindings = (api.DescriptorSetLayoutBinding * len(kinds))()
        entries = (api.DescriptorUpdateTemplateEntry * len(kinds))()
        for number, (kind, binding, entry) in enumerate(zip(kinds, bindings, entries, strict=True)):
            binding.binding = entry.dstBinding = number + 1 if self.pushes else number
            binding.descriptorType = entry.descriptorType = kind
            binding.descriptorCount = entry.descriptorCount = 1
            binding.stageFlags = api.SHADER_STAGE_COMPUTE_BIT
            entry.offset, entry.stride = number * stride, stride
        of_set = device.create(
            vk.CreateDescriptorSetLayout, api.DescriptorSetLayoutCreateInfo(bindingCount=len(kinds), pBindings=bindings)
        )
        self.of_set = bytes(of_set)
        pushed = api.PushConstantRange(stageFlags=api.SHADER_STAGE_COMPUTE_BIT, size=pushed_bytes)
        info = api.PipelineLayoutCreateInfo(
            setLayoutCount=1, pSetLayouts=of_set, pushConstantRangeCount=int(self.pushes), pPushConstantRanges=pushed
        )
        self.of_pipeline = device.create(vk.CreatePipelineLayout, info)
        template = api.DescriptorUpdateTemplateCreateInfo(
            descriptorUpdateEntryCount=len(kinds), pDescriptorUpdateEntries=entries, descriptorSetLayout=of_set
        )
        self.template = device.create(vk.CreateDescriptorUpdateTemplate, template)


class Pipeline:
    """Queued commands hold it, so it dies unused. That may be on any thread or after a fork: it only leaves a note."""

    __slots__ = ("__del__", "first_written", "handle", "layout", "pages")
    __del__: Any  # a built-in, because one written in Python would swallow a Ctrl-C

    def __init__(self, shader: Shader, handle: Handle, layout: Layout, dead: deque[Handle]) -> None:
        self.__del__ = partial(dead.append, handle)
        self.handle, self.layout = handle, layout
        bindings = enumerate((*shader.inputs, *shader.outputs))
        self.pages = [(argument, page) for argument, binding in bindings for page in range(binding.pages)]
        self.first_written = sum(binding.pages for binding in shader.inputs)


class Compiler:
    def __init__(self, device: Device, limits: Limits, pushed_bytes: int) -> None:
        self._device, self._limits, self._pushed_bytes = device, limits, pushed_bytes
        self._layouts: dict[tuple[int, bool], Layout] = {}
        self._dead: deque[Handle] = deque()
        # Modules are written one at a time. Side by side they would share the GIL, and all reach the driver late.
        self._writing = threading.Lock()

    def _stage(self, shader: Shader, words: Any) -> Any:
        """Raises for what the driver needn't check."""
        if shader.threads > self._limits.threads:
            raise ValueError(f"it has {shader.threads} threads a group, and the limit is {self._limits.threads}")
        stage = partial(api.PipelineShaderStageCreateInfo, stage=api.SHADER_STAGE_COMPUTE_BIT, pName=b"main")
        if not _uses_subgroups(words):
            return stage()
        size, most = self._limits.subgroup_size, self._device.features.most_subgroups
        if shader.threads > size * most or shader.threads % size:
            raise ValueError(f"its {shader.threads} threads must fill at most {most} subgroups of {size}")
        return stage(
            pNext=api.PipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=size),
            flags=api.PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
        )

    def _compile(self, shader: Shader) -> Pipeline:
        device, vk, handle = self._device, self._device.vk, Handle()
        buffers = sum(binding.pages for binding in (*shader.inputs, *shader.outputs))
        pushes = 4 * len(shader.uniforms) <= self._pushed_bytes
        with self._writing:
            code = spirv_module(shader, self._limits, always_checks=device.features.is_robust, pushes=pushes)
            if (buffers, pushes) not in self._layouts:
                self._layouts[buffers, pushes] = Layout(device, buffers, self._pushed_bytes if pushes else 0)
        words = (ctypes.c_uint32 * (len(code) // 4)).from_buffer_copy(code)
        stage, layout = self._stage(shader, words), self._layouts[buffers, pushes]
        module = device.create(vk.CreateShaderModule, api.ShaderModuleCreateInfo(codeSize=len(code), pCode=words))
        try:
            stage.module = module
            info = api.ComputePipelineCreateInfo(stage=stage, layout=layout.of_pipeline)
            device.check(vk.CreateComputePipelines(device.handle, None, 1, byref(info), None, byref(handle)))
        finally:
            vk.DestroyShaderModule(device.handle, module, None)
        return Pipeline(shader, handle, layout, self._dead)

    def _outcome(self, shader: Shader) -> Pipeline | Exception:
        try:
            return self._compile(shader)
        except MemoryError as error:
            return error
        except Exception as error:
            names_kernel = isinstance(error, BackendError) and str(error).startswith("kernel ")
            return error if names_kernel else compile_error(shader, "", str(error), None)

    def compile(self, shaders: Sequence[Shader], parallel: bool) -> list[Any]:
        with contextlib.suppress(IndexError):
            while True:
                self._device.vk.DestroyPipeline(self._device.handle, self._dead.popleft(), None)
        return compile_each(shaders, self._outcome, parallel)
