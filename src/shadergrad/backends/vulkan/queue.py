"""The commands not yet sent, the batches that are under way, and waiting for them.

A position counts commands from the device's start. Commands are written only as they are sent, so a batch whose
writing is interrupted is simply written again.
"""

from collections import deque
from collections.abc import Callable
from ctypes import byref
from functools import partial

from shadergrad.backends.pacing import Pace
from shadergrad.backends.vulkan import api
from shadergrad.backends.vulkan.commands import Command, CommandBuffer, work_of
from shadergrad.backends.vulkan.declaring import Handle
from shadergrad.backends.vulkan.device import Device
from shadergrad.backends.vulkan.instance import result_name
from shadergrad.backends.vulkan.memory import UNIFORMS, Heap
from shadergrad.core.errors import BackendError

# After a wait the GPU is idle, so the first batch is short. Each next one is longer, to spend less on submits.
FIRST_BATCH, LONGEST_BATCH = 8, 128
MOST_UNDER_WAY = 64


class _Batch:
    """One submit: its own commands, then perhaps a recording."""

    def __init__(self, device: Device, uniform_heap: Heap) -> None:
        self.own = CommandBuffer(device, uniform_heap, api.COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)
        self.fence = device.create(device.vk.CreateFence, api.FenceCreateInfo())
        self.fence_address = byref(self.fence)
        self.buffers = (Handle * 2)()
        self.submission = api.SubmitInfo(pCommandBuffers=self.buffers)
        self.recording: CommandBuffer | None = None  # it keeps its pipelines alive
        self.end = 0


class Queue:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.uniform_heap = Heap(device, UNIFORMS, smallest_slab=1 << 20)
        self.pace = Pace(device.is_software)
        self.pending: list[Command] = []
        self.sent = self.finished = 0
        self._batch_length = FIRST_BATCH
        self._under_way: deque[_Batch] = deque()
        self._idle: list[_Batch] = []
        self._afterwards: deque[tuple[int, Callable[[], None]]] = deque()

    @property
    def end(self) -> int:
        return self.sent + len(self.pending)

    def afterwards(self, release: Callable[[], None]) -> None:
        """Call `release` once all that is queued has finished."""
        self._afterwards.append((self.end, release))
        self._release()

    def _release(self) -> None:
        while self._afterwards and self._afterwards[0][0] <= self.finished:
            self._afterwards.popleft()[1]()

    def send_full_batches(self) -> None:
        while len(self.pending) >= self._batch_length:
            self.send(self._batch_length)
            self._batch_length = min(2 * self._batch_length, LONGEST_BATCH)

    def send(self, count: int | None = None, *, then: CommandBuffer | None = None, timer: Handle | None = None) -> None:
        """Submit the first `count` pending commands, or all, and `then` a recording."""
        commands, pace = self.pending[:count], self.pace
        end = self.sent + len(commands)
        while work_of(commands) > pace.budget:
            self._send_first_of(commands)
            commands = self.pending[: end - self.sent]
        if commands or then is not None:
            self._submit(commands, [], then, timer)

    def _send_first_of(self, commands: list[Command]) -> None:
        """As much as one submit may hold."""
        if count := self.pace.fitting(action.work for action, _ in commands):
            self._submit(commands[:count], [])
        else:
            step, blocks = commands[0]
            first, *rest = ((part, blocks) for part in step.split(self.pace.budget))
            self._submit([first], rest)

    def _submit(
        self,
        commands: list[Command],
        rest: list[Command],
        then: CommandBuffer | None = None,
        timer: Handle | None = None,
    ) -> None:
        """The `rest` of a launch that was split takes its place, and its position."""
        device, batch = self._device, self._idle_batch()
        buffers = [batch.own] if commands else []
        if commands:
            batch.own.write(commands, timer)
        taken = len(commands)
        batch.end, batch.recording = self.sent + taken - len(rest), then
        if then is not None:
            buffers.append(then)
            batch.end += 1
        batch.submission.commandBufferCount = len(buffers)
        batch.buffers[: len(buffers)] = [buffer.handle for buffer in buffers]
        device.check(device.vk.ResetFences(device.handle, 1, batch.fence_address))
        self.pace.sending(sum([buffer.work for buffer in buffers]))
        submission = byref(batch.submission)
        # Ctrl-C can strike after any call, and the commands must be sent exactly once: so no call from here to there.
        del self._idle[-1]
        self.pending[:taken] = rest
        self._under_way += (batch,)
        self.sent = batch.end
        if result := device.vk.QueueSubmit(device.queue, 1, submission, batch.fence):
            raise device.lose(f"a batch was refused with {result_name(result)}")
        if self.pace.is_wait_due:
            self.wait_for(self.sent)

    def _idle_batch(self) -> _Batch:
        """The last of the idle ones."""
        if self._device.loss:  # perhaps while this thread waited for its turn
            raise BackendError(self._device.loss)
        if len(self._under_way) >= MOST_UNDER_WAY:
            self.wait_for(self._under_way[0].end)
        elif self._afterwards or not self._idle:
            self.poll()
        if not self._idle:
            self._idle.append(_Batch(self._device, self.uniform_heap))
        return self._idle[-1]

    def poll(self) -> None:
        """Notice the batches that have finished."""
        device, under_way = self._device, self._under_way
        while under_way and (result := device.vk.GetFenceStatus(device.handle, under_way[0].fence)) != api.NOT_READY:
            self._finish_oldest(result)

    def _finish_oldest(self, result: int) -> None:
        if result != api.SUCCESS:
            raise self._device.lose(result_name(result))
        batch = self._under_way[0]
        del self._under_way[0]
        self.finished, batch.own.commands, batch.recording = batch.end, (), None
        self._idle += (batch,)
        if self._afterwards:
            self._release()

    def wait_for(self, position: int) -> None:
        if position > self.sent:
            self.send()
        if self._device.loss:
            raise BackendError(self._device.loss)
        wait = self.pace.wait_until_idle if position >= self.sent else self.pace.wait
        if not wait(partial(self._has_reached, position)):
            raise self._device.lose(self.pace.complaint)
        if not self._under_way:
            self._batch_length = FIRST_BATCH

    def _has_reached(self, position: int, seconds: float) -> bool:
        device, under_way = self._device, self._under_way
        while under_way and (self.finished < position or under_way[0].end <= position):
            result = device.vk.WaitForFences(device.handle, 1, under_way[0].fence_address, True, int(seconds * 1e9))
            if result == api.TIMEOUT:
                return False
            self._finish_oldest(result)
        return True

    def wait(self) -> None:
        self.wait_for(self.end)
        self._release()
