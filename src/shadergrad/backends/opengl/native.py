"""Every use of moderngl's private parts, and the raw OpenGL calls that they give access to.

moderngl waits for each link while it holds the GIL, so programs are compiled and launched through ctypes.
"""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_int, c_uint, c_void_p
from typing import Any

import moderngl

from shadergrad.core.errors import BackendError

TRIANGLES = 0x0004
TEXTURE_2D = 0x0DE1
TEXTURE0 = 0x84C0
FRAGMENT_SHADER, VERTEX_SHADER, COMPUTE_SHADER = 0x8B30, 0x8B31, 0x91B9
LINK_STATUS, COMPLETION_STATUS = 0x8B82, 0x91B1
FRAMEBUFFER, COLOR_ATTACHMENT0 = 0x8D40, 0x8CE0
SHADER_STORAGE_BUFFER, COPY_READ_BUFFER = 0x90D2, 0x8F36
MAP_WRITE, MAP_INVALIDATE_BUFFER = 0x0002, 0x0008
SHADER_STORAGE_BARRIER, BUFFER_UPDATE_BARRIER = 0x2000, 0x0200
MAX_COMPUTE_STORAGE_BLOCKS, MAX_STORAGE_BLOCK_SIZE = 0x90DB, 0x90DE
MAX_COMPUTE_INVOCATIONS, MAX_COMPUTE_SHARED_SIZE = 0x90EB, 0x8262
ALL_BARRIERS, COMMANDS_COMPLETE, TIMEOUT_IGNORED = 0xFFFFFFFF, 0x9117, 2**64 - 1
FLUSH_COMMANDS, TIMEOUT_EXPIRED = 1, 0x911B
TIME_ELAPSED, QUERY_RESULT = 0x88BF, 0x8866

# The result type, then the argument types.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "glActiveTexture": (None, c_uint),
    "glAttachShader": (None, c_uint, c_uint),
    "glBeginQuery": (None, c_uint, c_uint),
    "glBindBuffer": (None, c_uint, c_uint),
    "glBindBufferBase": (None, c_uint, c_uint, c_uint),
    "glBindFramebuffer": (None, c_uint, c_uint),
    "glBindTexture": (None, c_uint, c_uint),
    "glBindVertexArray": (None, c_uint),
    "glClientWaitSync": (c_uint, c_void_p, c_uint, ctypes.c_uint64),
    "glCompileShader": (None, c_uint),
    "glCreateProgram": (c_uint,),
    "glCreateShader": (c_uint, c_uint),
    "glDeleteProgram": (None, c_uint),
    "glDeleteShader": (None, c_uint),
    "glDeleteSync": (None, c_void_p),
    "glDetachShader": (None, c_uint, c_uint),
    "glDispatchCompute": (None, c_uint, c_uint, c_uint),
    "glDrawArrays": (None, c_uint, c_int, c_int),
    "glDrawBuffers": (None, c_int, c_void_p),
    "glEndQuery": (None, c_uint),
    "glFenceSync": (c_void_p, c_uint, c_uint),
    "glFlush": (None,),
    "glFramebufferTexture2D": (None, c_uint, c_uint, c_uint, c_uint, c_int),
    "glGenFramebuffers": (None, c_int, c_void_p),
    "glGenQueries": (None, c_int, c_void_p),
    "glGenVertexArrays": (None, c_int, c_void_p),
    "glGetGraphicsResetStatusARB": (c_uint,),
    "glGetInteger64v": (None, c_uint, c_void_p),
    "glGetProgramInfoLog": (None, c_uint, c_int, c_void_p, c_void_p),
    "glGetProgramiv": (None, c_uint, c_uint, c_void_p),
    "glGetQueryObjectui64v": (None, c_uint, c_uint, c_void_p),
    "glGetShaderInfoLog": (None, c_uint, c_int, c_void_p, c_void_p),
    "glGetUniformLocation": (c_int, c_uint, c_char_p),
    "glIsProgram": (ctypes.c_ubyte, c_uint),
    "glIsShader": (ctypes.c_ubyte, c_uint),
    "glLinkProgram": (None, c_uint),
    "glMapBufferRange": (c_void_p, c_uint, ctypes.c_ssize_t, ctypes.c_ssize_t, c_uint),
    "glMaxShaderCompilerThreadsARB": (None, c_uint),
    "glMaxShaderCompilerThreadsKHR": (None, c_uint),
    "glMemoryBarrier": (None, c_uint),
    "glShaderSource": (None, c_uint, c_int, c_void_p, c_void_p),
    "glUniform1i": (None, c_int, c_int),
    "glUniform4iv": (None, c_int, c_int, c_void_p),
    "glUnmapBuffer": (ctypes.c_ubyte, c_uint),
    "glUseProgram": (None, c_uint),
    "glViewport": (None, c_int, c_int, c_int, c_int),
    "glWaitSync": (None, c_void_p, c_uint, ctypes.c_uint64),
}
_FUNCTION_TYPE = getattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE)


class Functions:
    """A context's entry points, loaded on first use. A loader may give an address for any name at all,
    so callers go by the version and the extension list."""

    def __init__(self, context: Any) -> None:
        self._load = context.mglo._context.load

    def __getattr__(self, name: str) -> Any:
        if name not in _SIGNATURES:
            raise AttributeError(name)
        if not (address := self._load(name)):
            raise BackendError(f"opengl: the driver has no {name}")
        function = _FUNCTION_TYPE(*_SIGNATURES[name])(address)
        setattr(self, name, function)
        return function

    def integer(self, name: int) -> int:
        value = ctypes.c_int64()
        self.glGetInteger64v(name, ctypes.byref(value))
        return value.value

    def program_integer(self, program: int, name: int) -> int:
        value = c_int()
        self.glGetProgramiv(program, name, ctypes.byref(value))
        return value.value

    def query_result(self, query: int) -> int:
        value = ctypes.c_uint64()
        self.glGetQueryObjectui64v(query, QUERY_RESULT, ctypes.byref(value))
        return value.value

    @staticmethod
    def generate(generator: Callable[..., None]) -> int:
        name = c_uint()
        generator(1, ctypes.byref(name))
        return name.value

    @staticmethod
    def info_log(getter: Callable[..., None], name: int) -> str:
        text = ctypes.create_string_buffer(4096)
        getter(name, len(text), None, text)
        return text.value.decode(errors="replace")


class Loader:
    """What moderngl takes in place of a context of its own making."""

    def __init__(self, load: Callable[[str], int]) -> None:
        self.load = self.load_opengl_function = load


def loader_of(context: Any) -> Loader:
    return Loader(context.mglo._context.load)


def is_released(moderngl_object: Any) -> bool:
    return isinstance(moderngl_object.mglo, moderngl.InvalidObject)


@contextlib.contextmanager
def keeping_default_context() -> Iterator[None]:
    """Creating a context makes it the one that `moderngl.get_context()` gives to the user's own code."""
    previous = moderngl._store.default_context
    try:
        yield
    finally:
        moderngl._store.default_context = previous
