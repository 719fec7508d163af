"""Compiling programs. With KHR_parallel_shader_compile, the driver's own threads work on a whole batch."""

import ctypes
import re
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from shadergrad.backends.opengl import native
from shadergrad.backends.opengl.context import Context
from shadergrad.core.errors import BackendError
from shadergrad.shaders.glsl import VERTEX_SOURCE, glsl_source, why_rewritten
from shadergrad.shaders.program import Shader, compile_error

_ALL_THREADS = 0xFFFFFFFF
_POLL_SECONDS = 0.001


class Program:
    """It may die on a thread without the context, so it leaves its name for the next compile to delete."""

    def __init__(self, name: int, uniforms: int, dead: deque[int]) -> None:
        self.name = name
        self.uniforms = uniforms
        self.values: object = None  # what its uniforms were last set to
        self._dead = dead

    def __del__(self) -> None:
        self._dead.append(self.name)


class Compiler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._dead: deque[int] = deque()
        self._vertex_shader = 0
        self.can_poll = False
        for vendor in ("KHR", "ARB"):
            if f"GL_{vendor}_parallel_shader_compile" in context.extensions and not self.can_poll:
                getattr(context.gl, f"glMaxShaderCompilerThreads{vendor}")(_ALL_THREADS)
                self.can_poll = True

    def _start_shader(self, kind: int, source: str) -> int:
        gl = self._context.gl
        shader: int = gl.glCreateShader(kind)
        gl.glShaderSource(shader, 1, ctypes.byref(ctypes.c_char_p(source.encode())), None)
        gl.glCompileShader(shader)
        return shader

    def _start(self, shader: Shader, source: str) -> tuple[int, int]:
        """Issue the compile and the link. Asking for a status here would wait for them."""
        gl = self._context.gl
        program = gl.glCreateProgram()
        if shader.stage == "fragment":
            self._vertex_shader = self._vertex_shader or self._start_shader(native.VERTEX_SHADER, VERTEX_SOURCE)
            gl.glAttachShader(program, self._vertex_shader)
        stage = self._start_shader(
            native.FRAGMENT_SHADER if shader.stage == "fragment" else native.COMPUTE_SHADER, source
        )
        gl.glAttachShader(program, stage)
        gl.glLinkProgram(program)
        return program, stage

    def _finish(self, shader: Shader, source: str, program: int, stage: int) -> Program | Exception:
        gl = self._context.gl
        linked = gl.program_integer(program, native.LINK_STATUS)
        log = (
            "" if linked else gl.info_log(gl.glGetShaderInfoLog, stage) or gl.info_log(gl.glGetProgramInfoLog, program)
        )
        gl.glDetachShader(program, stage)
        gl.glDeleteShader(stage)
        if not linked:
            gl.glDeleteProgram(program)
            location = re.search(r"\b0[:(](\d+)[^\n]*error|ERROR: 0:(\d+)", log)
            line = int(location[1] or location[2]) if location else None
            return compile_error(shader, source, log.strip() + why_rewritten(shader), line)
        if shader.stage == "fragment":
            gl.glUseProgram(program)
            for unit, binding in enumerate(shader.inputs):
                gl.glUniform1i(gl.glGetUniformLocation(program, f"{binding.name}_texture".encode()), unit)
        return Program(program, gl.glGetUniformLocation(program, b"uniforms"), self._dead)

    def _compile_batch(self, shaders: Sequence[Shader], polls: bool) -> list[Any]:
        context, gl = self._context, self._context.gl
        outcomes: list[Any] = [None] * len(shaders)
        started = {}
        for position, shader in enumerate(shaders):  # the driver works on one while we write the next
            try:
                source = glsl_source(shader)
            except BackendError as error:
                outcomes[position] = error
                continue
            with context:
                started[position] = (source, *self._start(shader, source))
        waiting = [program for _, program, _ in started.values()] if polls else []
        while waiting:
            time.sleep(_POLL_SECONDS)  # other threads may use the context meanwhile
            with context:
                waiting = [program for program in waiting if not gl.program_integer(program, native.COMPLETION_STATUS)]
        with context:
            while self._dead:
                gl.glDeleteProgram(self._dead.popleft())
            for position, (source, program, stage) in started.items():
                outcomes[position] = self._finish(shaders[position], source, program, stage)
        return outcomes

    def compile(self, shaders: Sequence[Shader], parallel: bool) -> list[Any]:
        if parallel and len(shaders) > 1:
            return self._compile_batch(shaders, self.can_poll)
        return [self._compile_batch([shader], polls=False)[0] for shader in shaders]
