"""Making a context current, through whichever window systems the platform has.

glcontext's own binding isn't enough: on EGL it forgets the caller's context, and it never says when it failed.
"""

import contextlib
import ctypes
import sys
from abc import ABC, abstractmethod
from ctypes import c_int, c_void_p
from typing import Any, TypeAlias

# The arguments that make a context current again.
State: TypeAlias = tuple[Any, ...]

_EGL_DRAW, _EGL_READ = 0x3059, 0x305A
_EGL_CONFIG_ID, _EGL_NONE = 0x3028, 0x3038
_EGL_MAJOR, _EGL_MINOR, _EGL_PROFILE, _EGL_CORE = 0x3098, 0x30FB, 0x30FD, 1
_EGL_ON_RESET, _EGL_LOSE_CONTEXT = 0x31BD, 0x31BF
_WGL_MAJOR, _WGL_MINOR, _WGL_PROFILE, _WGL_CORE = 0x2091, 0x2092, 0x9126, 1
_WGL_ON_RESET, _WGL_LOSE_CONTEXT = 0x8256, 0x8252


class WindowSystem(ABC):
    def __init__(self, library: Any, getters: list[str], setter: str, arguments: int) -> None:
        self._library = library
        for name in getters:
            getattr(library, name).restype = c_void_p
        self.current_context = getattr(library, getters[0])
        self._make_current = getattr(library, setter)
        self._make_current.argtypes, self._make_current.restype = [c_void_p] * arguments, c_int

    @abstractmethod
    def state(self) -> State:
        """Of the calling thread's context."""

    def bind(self, state: State) -> bool:
        return bool(self._make_current(*state))

    def unbind(self, state: State) -> None:
        self._make_current(state[0], None, None, None)

    def bind_new_notified(self, version: int) -> bool:
        """Replace the current context with one that is told of the GPU's resets, which glcontext can't ask for."""
        return False


class EGL(WindowSystem):
    def __init__(self) -> None:
        getters = ["eglGetCurrentContext", "eglGetCurrentDisplay", "eglGetCurrentSurface"]
        super().__init__(ctypes.PyDLL("libEGL.so.1"), getters, "eglMakeCurrent", 4)

    def state(self) -> State:
        surfaces = map(self._library.eglGetCurrentSurface, (_EGL_DRAW, _EGL_READ))
        return self._library.eglGetCurrentDisplay(), *surfaces, self.current_context()

    def load(self, name: str) -> int:
        self._library.eglGetProcAddress.restype = c_void_p
        return self._library.eglGetProcAddress(name.encode()) or 0

    def bind_new_sharing(self, version: int) -> bool:
        """Replace the current context with a new one that shares its objects. glcontext can't, without a window."""
        return self._bind_new(version, c_void_p(self.current_context()))

    def bind_new_notified(self, version: int) -> bool:
        return self._bind_new(version, None, _EGL_ON_RESET, _EGL_LOSE_CONTEXT)

    def _bind_new(self, version: int, partner: c_void_p | None, *more: int) -> bool:
        library, (display, _, _, other) = self._library, map(c_void_p, self.state())
        identifier, config = c_int(), c_void_p()
        library.eglQueryContext(display, other, _EGL_CONFIG_ID, ctypes.byref(identifier))
        if identifier.value > 0:
            wanted = (c_int * 3)(_EGL_CONFIG_ID, identifier.value, _EGL_NONE)
            library.eglChooseConfig(display, wanted, ctypes.byref(config), 1, ctypes.byref(c_int()))
        settings = [_EGL_MAJOR, version // 100, _EGL_MINOR, version // 10 % 10, _EGL_PROFILE, _EGL_CORE]
        settings += [*more, _EGL_NONE]
        library.eglCreateContext.restype = c_void_p
        created = library.eglCreateContext(display, config, partner, (c_int * len(settings))(*settings))
        return bool(created) and self.bind((display.value, None, None, created))


class GLX(WindowSystem):
    def __init__(self) -> None:
        getters = [f"glXGetCurrent{name}" for name in ("Context", "Display", "Drawable", "ReadDrawable")]
        super().__init__(ctypes.PyDLL("libGL.so.1"), getters, "glXMakeContextCurrent", 4)

    def state(self) -> State:
        drawables = self._library.glXGetCurrentDrawable(), self._library.glXGetCurrentReadDrawable()
        return self._library.glXGetCurrentDisplay(), *drawables, self.current_context()


class WGL(WindowSystem):
    def __init__(self) -> None:
        library = getattr(ctypes, "WinDLL")("opengl32.dll")  # noqa: B009
        super().__init__(library, ["wglGetCurrentContext", "wglGetCurrentDC"], "wglMakeCurrent", 2)

    def state(self) -> State:
        return self._library.wglGetCurrentDC(), self.current_context()

    def unbind(self, state: State) -> None:
        self._make_current(None, None)

    def bind_new_notified(self, version: int) -> bool:
        self._library.wglGetProcAddress.restype = c_void_p
        if not (address := self._library.wglGetProcAddress(b"wglCreateContextAttribsARB")):
            return False
        create = getattr(ctypes, "WINFUNCTYPE")(c_void_p, c_void_p, c_void_p, c_void_p)(address)  # noqa: B009
        settings = [_WGL_MAJOR, version // 100, _WGL_MINOR, version // 10 % 10, _WGL_PROFILE, _WGL_CORE]
        settings += [_WGL_ON_RESET, _WGL_LOSE_CONTEXT, 0]
        surface = self._library.wglGetCurrentDC()
        created = create(surface, None, (c_int * len(settings))(*settings))
        return bool(created) and self.bind((surface, created))


class CGL(WindowSystem):
    def __init__(self) -> None:
        library = ctypes.PyDLL("/System/Library/Frameworks/OpenGL.framework/OpenGL")
        super().__init__(library, ["CGLGetCurrentContext"], "CGLSetCurrentContext", 1)

    def state(self) -> State:
        return (self.current_context(),)

    def bind(self, state: State) -> bool:
        return not self._make_current(*state)  # it returns an error code

    def unbind(self, state: State) -> None:
        self._make_current(None)


def window_systems() -> list[WindowSystem]:
    """Those whose libraries are installed."""
    kinds: dict[str, list[Any]] = {"darwin": [CGL], "win32": [WGL]}
    found = []
    for kind in kinds.get(sys.platform, [EGL, GLX]):
        with contextlib.suppress(OSError, AttributeError):
            found.append(kind())
    return found


def current_bindings(systems: list[WindowSystem]) -> list[tuple[WindowSystem, State]]:
    """The calling thread's context, if it has one."""
    return [(system, system.state()) for system in systems if system.current_context()]
