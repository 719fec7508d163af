"""An OpenGL device. A launch is a dispatch in the compute stage, and one triangle in the fragment stage."""

import copy
import ctypes
import time
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from shadergrad.backends.opengl import native
from shadergrad.backends.opengl.compiler import Compiler, Program
from shadergrad.backends.opengl.context import Context
from shadergrad.backends.opengl.memory import Buffers, Staging, Texture, texture_format
from shadergrad.backends.pacing import Pace
from shadergrad.core.dtypes import DType, HostArray
from shadergrad.core.errors import BackendError
from shadergrad.core.options import Options, current_options
from shadergrad.core.runtime.backend import IN_PLACE, Backend, Launch, Limits, Memory
from shadergrad.core.spec import Spec, ceil_div, round_up
from shadergrad.shaders.family import GLSL, PACKED_BACKPROP, shader_limits
from shadergrad.shaders.glsl import glsl_source
from shadergrad.shaders.overwriting import over_operand
from shadergrad.shaders.paging import MAX_PAGES, page_sizes, power_of_two_below
from shadergrad.shaders.program import Arguments
from shadergrad.shaders.tuning import Identity

_MAX_PLANES = 8  # every OpenGL 3.3 driver has this many colour attachments
_ATTACHMENTS = (ctypes.c_uint * _MAX_PLANES)(*range(native.COLOR_ATTACHMENT0, native.COLOR_ATTACHMENT0 + _MAX_PLANES))
_FEATURES = (GLSL, PACKED_BACKPROP)
_BATCH_LENGTH = 32  # binding the context costs several launches, so they wait to share that
_LONG_REPLAY = 8  # is worth a binding of its own, and then runs while the host does other work


class _Step:
    __slots__ = ("arguments", "grid", "inputs", "is_draw", "outputs", "pages", "program", "uniforms", "vectors")

    def __init__(self, launch: Launch, program: Program, slots: Sequence[int]) -> None:
        shader: Any = launch.program
        self.program = program
        self.is_draw = shader.stage == "fragment"
        self._take(launch.arguments)
        self.inputs, self.outputs = slots[: len(shader.inputs)], slots[len(shader.inputs) :]
        bindings = zip(slots, (*shader.inputs, *shader.outputs), strict=False)
        self.pages = list(enumerate((slot, page) for slot, binding in bindings for page in range(binding.pages)))

    def _take(self, arguments: Arguments) -> None:
        self.arguments, self.grid = arguments, (*arguments.grid, 1)
        self.vectors = len(arguments.uniforms) // 16
        self.uniforms = (ctypes.c_int * (4 * self.vectors)).from_buffer_copy(arguments.uniforms)

    def with_arguments(self, arguments: Arguments) -> "_Step":
        part = copy.copy(self)
        part._take(arguments)
        return part


class OpenGLBackend(Backend):
    def __init__(self, context: Context, is_shared: bool = False) -> None:
        """A context that `is_shared` with a renderer is bound around each use, whose launches then run at once."""
        super().__init__()
        self.context = context
        if is_shared:
            self.active = context
        self._batch: list[tuple[_Step, Sequence[Memory]]] = []
        self._gl = gl = context.gl
        with context:
            self.identity = Identity("opengl", context.renderer, context.moderngl.info["GL_VERSION"])
            self._texture_size = self._largest_texture(current_options())
            self._stages = {"fragment": self._fragment_limits()}
            if context.moderngl.version_code >= 430:
                self._stages["compute"] = self._compute_limits(current_options())
            self._compiler = Compiler(context)
            self.staging = Staging(context.moderngl, gl)
            self._framebuffer = gl.generate(gl.glGenFramebuffers)
            gl.glBindVertexArray(gl.generate(gl.glGenVertexArrays))
            self._timer = gl.generate(gl.glGenQueries)
        self._attached = 0
        self.pace = Pace(context.is_software)
        self._unflushed = 0  # the work that the driver may still put into one submit

    def recover(self) -> None:
        self.context.release()

    def _largest_texture(self, options: Options) -> int:
        info = self.context.moderngl.info
        size = min(info["GL_MAX_TEXTURE_SIZE"], *info["GL_MAX_VIEWPORT_DIMS"], 16384)
        return power_of_two_below(max(8, min(size, options.max_texture_size or size)))

    def _fragment_limits(self) -> Limits:
        texels = self._texture_size**2
        units = min(self.context.moderngl.info["GL_MAX_TEXTURE_IMAGE_UNITS"], 16)
        return shader_limits(
            stage="fragment", features=_FEATURES, max_elements=4 * texels, max_bytes=16 * texels,
            page_bytes=16 * texels, bindings=units,
        )  # fmt: skip

    def _compute_limits(self, options: Options) -> Limits:
        if options.portable_limits:
            page_bytes, bindings, threads, shared_bytes = 1 << 27, 8, 256, 16384
        else:
            page_bytes = power_of_two_below(min(self._gl.integer(native.MAX_STORAGE_BLOCK_SIZE), 1 << 30))
            bindings = min(self._gl.integer(native.MAX_COMPUTE_STORAGE_BLOCKS), 24)
            threads = self._gl.integer(native.MAX_COMPUTE_INVOCATIONS)
            shared_bytes = self._gl.integer(native.MAX_COMPUTE_SHARED_SIZE)
        return shader_limits(
            self.identity, features={IN_PLACE, *_FEATURES}, page_bytes=page_bytes, max_bytes=MAX_PAGES * page_bytes,
            bindings=bindings, threads=threads, shared_bytes=shared_bytes,
        )  # fmt: skip

    def limits(self, options: Options) -> Limits:
        if options.gl_stage == "auto":
            return self._stages.get("compute", self._stages["fragment"])
        if options.gl_stage not in self._stages:
            raise BackendError(f"opengl: gl_stage='compute' needs OpenGL 4.3, which {self.context.renderer} lacks")
        return self._stages[options.gl_stage]

    def memory_kind(self, limits: Limits, dtype: DType) -> Hashable:
        return texture_format(dtype) if limits.stage == "fragment" else None

    def allocate(self, kind: Hashable, capacity: int) -> Buffers | Texture:
        with self.context:
            self._check_errors()
            block: Buffers | Texture
            if isinstance(kind, str):
                block = Texture(self.context.moderngl, capacity, kind, self._texture_size)
            else:
                block = Buffers(self.context.moderngl, self.staging, capacity, self._stages["compute"].page_bytes)
            if error := self.context.take_error():  # moderngl doesn't look
                block.release()
                raise MemoryError(f"the opengl device is out of memory for {capacity:,} more bytes ({error})")
        return block

    def free(self, memory: Memory) -> None:
        with self.context:
            self._send()
            memory.handle.release()

    def claim(self, memory: Memory) -> None:
        """Check a shared block before a use. The driver reuses the name of one that was released."""
        if (original := getattr(memory.handle, "original", None)) is not None:
            if native.is_released(original):
                raise ValueError("a buffer or texture shared with a renderer was released, and its tensor with it")
            if isinstance(memory.handle, Buffers) and original.size < memory.capacity:
                raise ValueError("a buffer shared with a renderer has shrunk")

    def _order_transfer(self, memory: Memory) -> None:
        if isinstance(memory.handle, Buffers):
            self._gl.glMemoryBarrier(native.BUFFER_UPDATE_BARRIER)

    def write(self, memory: Memory, array: HostArray) -> None:
        with self.context:
            self._send()
            self._check_errors()
            self._order_transfer(memory)
            memory.handle.write(array)
            if error := self.context.take_error():  # a driver may find the memory only now
                raise MemoryError(f"the opengl device is out of memory for {array.nbytes:,} more bytes ({error})")

    def read(self, memory: Memory, spec: Spec) -> HostArray:
        result = np.empty(*spec)
        with self.context:
            self._send()
            self._wait()
            self._order_transfer(memory)
            memory.handle.read_into(result)
            self._check_errors()
        return result

    def copy(self, source: Memory, target: Memory, nbytes: int) -> None:
        sizes = page_sizes(round_up(nbytes, 4), self._stages["compute"].page_bytes)
        with self.context:
            self._send()
            self._order_transfer(source)
            for first, second, size in zip(source.handle.buffers, target.handle.buffers, sizes, strict=False):
                self.context.moderngl.copy_buffer(second, first, size=size)

    def overwriting(self, launch: Launch, place: int) -> Launch | None:
        return over_operand(launch, place)

    def _check_errors(self) -> None:
        """An error here comes from some earlier launch, so any tensor may hold garbage."""
        if error := self.context.take_error():
            raise self._lose(error)
        self.check_usable()

    def _lose(self, cause: str) -> BackendError:
        return self.retire(f"opengl: the device is lost, and its tensors with it; restart the process. Cause: {cause}")

    def compile(self, programs: Sequence[Any], parallel: bool) -> list[Any]:
        return self._compiler.compile(programs, parallel)

    def source(self, program: Any) -> str:
        return glsl_source(program)

    def prepare(self, launch: Launch, compiled: Any, slots: Sequence[int]) -> _Step:
        return _Step(launch, compiled, slots)

    def run(self, steps: Sequence[Any], memories: Sequence[Memory]) -> None:
        for step in steps:
            self.steps_queued += 1  # first: Ctrl-C can strike only after the next call
            self._batch.append((step, memories))
        is_long = len(steps) >= _LONG_REPLAY or self.pace.should_start(step.arguments.work for step in steps)
        if is_long or len(self._batch) >= _BATCH_LENGTH or self.active is self.context:
            with self.context:
                self._send()

    def _send(self) -> None:
        """A dispatch may overwrite its input, so it leaves the batch with no place for a Ctrl-C before it is sent.

        A draw leaves afterwards. It may then be sent twice, which does no harm.
        """
        batch, gl = self._batch, self._gl
        while batch:
            step, memories = batch[0]
            if self._unflushed + step.arguments.work > self.pace.budget:
                self._flush()
                if step.arguments.work > self.pace.budget:
                    parts = [(step.with_arguments(part), memories) for part in step.arguments.split(self.pace.budget)]
                    batch[:1], step = parts, parts[0][0]
            self._unflushed += step.arguments.work
            self.pace.sending(step.arguments.work)
            gl.glUseProgram(step.program.name)
            if step.is_draw:
                self._draw(step, memories)
                del batch[0]
            else:
                self._bind(step, memories)
                dispatch = gl.glDispatchCompute
                del batch[0]
                dispatch(*step.grid)

    def _flush(self) -> None:
        self._gl.glFlush()
        self._unflushed = 0
        if self.pace.is_wait_due:
            self._wait()

    def _wait(self) -> None:
        """Unlike `glFinish` and a read, a wait for a fence can have a limit."""
        gl = self._gl

        def is_done(seconds: float) -> bool:
            status = gl.glClientWaitSync(fence, native.FLUSH_COMMANDS, int(seconds * 1e9))
            return bool(status != native.TIMEOUT_EXPIRED) or self.context.was_reset()

        fence = gl.glFenceSync(native.COMMANDS_COMPLETE, 0)
        try:
            if not self.pace.wait_until_idle(is_done):
                raise self._lose(self.pace.complaint)
        finally:
            gl.glDeleteSync(fence)
        self._unflushed = 0
        if self.context.was_reset():
            raise self._lose("the GPU was reset")

    def _bind(self, step: _Step, memories: Sequence[Memory]) -> None:
        gl = self._gl
        if step.program.values is not step.uniforms:
            step.program.values = None  # in case of a Ctrl-C
            gl.glUniform4iv(step.program.uniforms, step.vectors, step.uniforms)
            step.program.values = step.uniforms
        for binding, (slot, page) in step.pages:
            gl.glBindBufferBase(native.SHADER_STORAGE_BUFFER, binding, memories[slot].handle.names[page])
        gl.glMemoryBarrier(native.SHADER_STORAGE_BARRIER)

    def _draw(self, step: _Step, memories: Sequence[Memory]) -> None:
        gl = self._gl
        for unit, slot in enumerate(step.inputs):
            gl.glActiveTexture(native.TEXTURE0 + unit)
            gl.glBindTexture(native.TEXTURE_2D, memories[slot].handle.name)
        gl.glBindFramebuffer(native.FRAMEBUFFER, self._framebuffer)
        self._attach([memories[slot].handle.name for slot in step.outputs])
        gl.glDrawBuffers(len(step.outputs), _ATTACHMENTS)
        width = step.uniforms[0] = memories[step.outputs[0]].handle.width
        gl.glUniform4iv(step.program.uniforms, step.vectors, step.uniforms)
        start, stop = step.arguments.first, step.arguments.first + step.arguments.count
        first_row, rows = start // width, ceil_div(stop, width) - start // width
        if rows == 1:
            gl.glViewport(start % width, first_row, stop - start, 1)
        else:  # a part of a launch may share its first and last row with other parts
            gl.glViewport(0, first_row, width, rows)
        gl.glDrawArrays(native.TRIANGLES, 0, 3)

    def _attach(self, textures: list[int]) -> None:
        # An attachment left by an earlier draw would clip this one to its size.
        padded = textures + [0] * (self._attached - len(textures))
        self._attached = len(padded)
        for attachment, texture in enumerate(padded, native.COLOR_ATTACHMENT0):
            self._gl.glFramebufferTexture2D(native.FRAMEBUFFER, attachment, native.TEXTURE_2D, texture, 0)
        self._attached = len(textures)

    def measure(self, step: Any, memories: Sequence[Memory]) -> float:
        self.synchronize()
        start = time.perf_counter()
        if self.context.is_software:  # llvmpipe's queries miss dispatches, and time the first draw from boot
            self.run([step], memories)
            self.synchronize()
            return (time.perf_counter() - start) * 1e3
        begin, end = self._gl.glBeginQuery, self._gl.glEndQuery
        with self.context:
            try:
                begin(native.TIME_ELAPSED, self._timer)
                self.run([step], memories)
                self._send()
            finally:
                end(native.TIME_ELAPSED)
            self._wait()
            return self._gl.query_result(self._timer) / 1e6 or (time.perf_counter() - start) * 1e3

    def synchronize(self) -> None:
        with self.context:
            self._send()
            self._wait()
            self._check_errors()
