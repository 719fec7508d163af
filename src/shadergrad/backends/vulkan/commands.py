"""Commands, and writing them into a command buffer with a barrier wherever one depends on another."""

from collections.abc import Callable, Sequence
from ctypes import byref
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from shadergrad.backends.vulkan import api
from shadergrad.backends.vulkan.compiler import Pipeline
from shadergrad.backends.vulkan.declaring import Handle, array
from shadergrad.backends.vulkan.device import Device
from shadergrad.backends.vulkan.memory import Heap, Range, describe
from shadergrad.shaders.program import Arguments

_COMPUTE = api.PIPELINE_STAGE_COMPUTE_SHADER_BIT
_TRANSFER = api.PIPELINE_STAGE_TRANSFER_BIT
_SHADER_ACCESS = api.ACCESS_SHADER_READ_BIT | api.ACCESS_SHADER_WRITE_BIT
_ANY_ACCESS = _SHADER_ACCESS | api.ACCESS_TRANSFER_READ_BIT | api.ACCESS_TRANSFER_WRITE_BIT
_ANY_WRITE = api.ACCESS_SHADER_WRITE_BIT | api.ACCESS_TRANSFER_WRITE_BIT
_FEWEST_SETS, _FEWEST_UNIFORM_BYTES = 16, 4096


class Step:
    """A launch. It owns nothing of the driver's, so it costs little to make and nothing to drop."""

    __slots__ = ("arguments", "grid", "pipeline", "slots", "uniforms", "work")

    def __init__(self, pipeline: Pipeline, arguments: Arguments, alignment: int, slots: Sequence[int]) -> None:
        self.pipeline, self.arguments, self.slots = pipeline, arguments, slots
        self.uniforms = arguments.uniforms
        if not pipeline.layout.pushes:
            self.uniforms += bytes(-len(self.uniforms) % alignment)
        self.grid, self.work = arguments.grid, arguments.work

    def split(self, budget: float) -> "list[Step]":
        return [Step(self.pipeline, part, len(self.uniforms), self.slots) for part in self.arguments.split(budget)]


class Copy(NamedTuple):
    source: Range
    target: Range
    region: bytes  # a BufferCopy, with offsets in the slabs
    is_for_host: bool = False
    work: int = 0


Pages: TypeAlias = tuple[Range, ...]
# A step with the blocks that its slots index, or a copy with none.
Command: TypeAlias = tuple[Any, Sequence[Pages] | None]


def work_of(commands: Sequence[Command]) -> int:
    return sum([action.work for action, _ in commands])


def _power_of_two_above(least: int) -> int:
    return 1 << (least - 1).bit_length()


class CommandBuffer:
    """With the descriptor sets and uniforms of its launches. It is written afresh for each use, or is sent again."""

    def __init__(self, device: Device, uniform_heap: Heap, usage: int) -> None:
        self._device, self._uniform_heap = device, uniform_heap
        self._begin = byref(api.CommandBufferBeginInfo(flags=usage))
        self._pool = device.create(
            device.vk.CreateCommandPool, api.CommandPoolCreateInfo(queueFamilyIndex=device.queue_family)
        )
        self.handle = Handle()
        info = api.CommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        device.check(device.vk.AllocateCommandBuffers(device.handle, byref(info), byref(self.handle)))
        self.commands: Sequence[Command] = ()  # they keep their pipelines alive
        self.work = 0
        self._uniforms: Range | None = None
        self._set_request = api.DescriptorSetAllocateInfo()
        self._set_pool = Handle()
        self._sets: Any = ()
        self._each_set: list[tuple[Handle, Any]] = []  # views of `_sets`, each with its address
        self._most_buffers = 0
        both = _COMPUTE | _TRANSFER
        self._between_launches = self._barrier(_COMPUTE, api.ACCESS_SHADER_WRITE_BIT, _COMPUTE, _SHADER_ACCESS)
        self._after_everything = self._barrier(both, _ANY_WRITE, both, _ANY_ACCESS)
        self._before_host = self._barrier(
            _TRANSFER, api.ACCESS_TRANSFER_WRITE_BIT, api.PIPELINE_STAGE_HOST_BIT, api.ACCESS_HOST_READ_BIT
        )

    def _barrier(self, earlier: int, written: int, later: int, accessed: int) -> Callable[[], None]:
        memory = byref(api.MemoryBarrier(srcAccessMask=written, dstAccessMask=accessed))
        return partial(self._device.vk.CmdPipelineBarrier, self.handle, earlier, later, 0, 1, memory, 0, None, 0, None)

    def _grow_set_pool(self, sets: int, buffers: int) -> None:
        device = self._device
        sets = _power_of_two_above(max(sets, len(self._sets), _FEWEST_SETS))
        buffers = _power_of_two_above(max(buffers, self._most_buffers, 4 * sets))
        sizes = [
            api.DescriptorPoolSize(type=api.DESCRIPTOR_TYPE_UNIFORM_BUFFER, descriptorCount=sets),
            api.DescriptorPoolSize(type=api.DESCRIPTOR_TYPE_STORAGE_BUFFER, descriptorCount=buffers),
        ]
        info = api.DescriptorPoolCreateInfo(
            maxSets=sets, poolSizeCount=2, pPoolSizes=array(api.DescriptorPoolSize, sizes)
        )
        handles = (Handle * sets)()
        each = [(handle, byref(handle)) for handle in handles]
        old, self._set_pool = self._set_pool, device.create(device.vk.CreateDescriptorPool, info)
        self._sets, self._each_set, self._most_buffers = handles, each, buffers
        device.vk.DestroyDescriptorPool(device.handle, old, None)

    def _allocate_sets(self, pipelines: list[Pipeline]) -> None:
        device, request = self._device, self._set_request
        buffers = sum([len(pipeline.pages) for pipeline in pipelines])
        if len(pipelines) > len(self._sets) or buffers > self._most_buffers:
            self._grow_set_pool(len(pipelines), buffers)
        device.vk.ResetDescriptorPool(device.handle, self._set_pool, 0)
        request.descriptorPool, request.descriptorSetCount = self._set_pool, len(pipelines)
        request.pSetLayouts = b"".join([pipeline.layout.of_set for pipeline in pipelines])
        device.check(device.vk.AllocateDescriptorSets(device.handle, byref(request), self._sets))

    def _write_uniforms(self, data: bytes) -> Range:
        block = old = self._uniforms
        if block is None or block.size < len(data):
            size = _power_of_two_above(max(len(data), _FEWEST_UNIFORM_BYTES))
            block = self._uniforms = self._uniform_heap.allocate(size)
            if old:
                self._uniform_heap.free(old)
        block.slab.mapped.data[block.start : block.start + len(data)] = data
        block.slab.flush(block.start, len(data))
        return block

    def write(self, commands: Sequence[Command], timer: Handle | None = None) -> None:
        """Replace what it holds. `timer` is a query pool that gets the times before and after the commands."""
        device, vk, handle = self._device, self._device.vk, self.handle
        device.check(vk.ResetCommandPool(device.handle, self._pool, 0))
        self.commands, self.work = commands, work_of(commands)
        uniforms = None
        if steps := [step for step, blocks in commands if blocks is not None]:
            self._allocate_sets([step.pipeline for step in steps])
            if unpushed := b"".join([step.uniforms for step in steps if not step.pipeline.layout.pushes]):
                uniforms = self._write_uniforms(unpushed)
        device.check(vk.BeginCommandBuffer(handle, self._begin))
        if timer:
            vk.CmdResetQueryPool(handle, timer, 0, 2)
        self._after_everything()  # so no command buffer needs to know what the others do
        if timer:
            vk.CmdWriteTimestamp(handle, api.PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timer, 0)
        self._write_commands(uniforms)
        if timer:
            vk.CmdWriteTimestamp(handle, api.PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timer, 1)
        device.check(vk.EndCommandBuffer(handle))

    def _write_commands(self, uniforms: Range | None) -> None:
        """The barrier between launches doesn't order copies, so a change of kind always takes the full one."""
        vk, device, handle = self._device.vk, self._device.handle, self.handle
        fill_set, bind_set, dispatch = vk.UpdateDescriptorSetWithTemplate, vk.CmdBindDescriptorSets, vk.CmdDispatch
        uniform_buffer, uniforms_at = (uniforms.slab.buffer.value, uniforms.start) if uniforms else (None, 0)
        sets, bound_pipeline = iter(self._each_set), None
        used: set[bytes] = set()  # since the last barrier
        written: set[bytes] = set()
        was_copy = self.commands[0][1] is None
        for action, blocks in self.commands:
            if blocks is None:
                uses, first_written = [action.source.descriptor, action.target.descriptor], 1
            else:
                pipeline, slots = action.pipeline, action.slots
                uses = [blocks[slots[argument]][page].descriptor for argument, page in pipeline.pages]
                first_written = pipeline.first_written
            writes, is_copy = uses[first_written:], blocks is None
            if is_copy != was_copy or not (written.isdisjoint(uses) and used.isdisjoint(writes)):
                (self._after_everything if is_copy or was_copy else self._between_launches)()
                used, written, was_copy = {*uses}, {*writes}, is_copy
            else:
                used.update(uses)
                written.update(writes)
            if is_copy:
                self._write_copy(action)
                continue
            descriptor_set, set_address = next(sets)
            size, layout = len(action.uniforms), pipeline.layout
            descriptors = b"".join(uses)
            if layout.pushes:
                vk.CmdPushConstants(handle, layout.of_pipeline, api.SHADER_STAGE_COMPUTE_BIT, 0, size, action.uniforms)
            else:
                descriptors = describe(uniform_buffer, uniforms_at, size) + descriptors
                uniforms_at += size
            fill_set(device, descriptor_set, layout.template, descriptors)
            if pipeline is not bound_pipeline:
                vk.CmdBindPipeline(handle, api.PIPELINE_BIND_POINT_COMPUTE, pipeline.handle)
                bound_pipeline = pipeline
            bind_set(handle, api.PIPELINE_BIND_POINT_COMPUTE, layout.of_pipeline, 0, 1, set_address, 0, None)
            columns, rows = action.grid
            dispatch(handle, columns, rows, 1)

    def _write_copy(self, copy: Copy) -> None:
        source, target = copy.source.slab.buffer, copy.target.slab.buffer
        self._device.vk.CmdCopyBuffer(self.handle, source, target, 1, copy.region)
        if copy.is_for_host:
            self._before_host()

    def destroy(self) -> None:
        device = self._device
        device.vk.DestroyCommandPool(device.handle, self._pool, None)
        device.vk.DestroyDescriptorPool(device.handle, self._set_pool, None)
        if self._uniforms:
            self._uniform_heap.free(self._uniforms)
