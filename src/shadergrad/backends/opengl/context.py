"""Opening OpenGL contexts, and using one from any thread."""

import contextlib
import os
import sys
import threading
from typing import Any

import moderngl

from shadergrad.backends.advice import driver_advice
from shadergrad.backends.opengl import native
from shadergrad.backends.opengl.binding import EGL, State, WindowSystem, current_bindings, window_systems
from shadergrad.core.errors import BackendError
from shadergrad.core.runtime import process

_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")
_MAX_EGL_DEVICES = 16
_ERROR_KINDS = 8


def _newest_context(settings: dict[str, Any]) -> Any:
    if sys.platform != "darwin":  # macOS stops at 4.1
        with contextlib.suppress(Exception):  # some drivers give just the version that is asked for
            return moderngl.create_context(require=430, standalone=True, **settings)
    return moderngl.create_context(require=330, standalone=True, **settings)


class Context:
    """A context that `with` locks and binds. A call from a thread without it would give garbage, not an error.

    The thread's own context is put back afterwards. It is unbound first, because EGL and GLX refuse to replace
    each other's.
    """

    def __init__(self, system: WindowSystem, systems: list[WindowSystem], **settings: Any) -> None:
        self._system, self._systems = system, systems
        self._lock: Any = threading.RLock()
        self._depth = 0
        self._state: State | None = None
        self._previous: list[tuple[WindowSystem, State]] | None = None  # `None` while the thread is as it was found
        try:
            self._set_aside()
            self.moderngl = self._create(settings)
            process.keep_forever(self.moderngl)
            if not system.current_context():
                raise BackendError("a new context could not be made current")
            self._state = system.state()
            self.gl = native.Functions(self.moderngl)
            self.renderer: str = self.moderngl.info["GL_RENDERER"]
            self.is_software = any(word in self.renderer.lower() for word in _SOFTWARE_RENDERERS)
            self.extensions: set[str] = set(self.moderngl.extensions)
            self.take_error()  # moderngl asks for limits that older versions don't have
        finally:
            self._put_back()

    def _create(self, settings: dict[str, Any]) -> Any:
        with native.keeping_default_context():
            plain = _newest_context(settings)
            if "GL_ARB_robustness" not in plain.extensions or not self._system.bind_new_notified(plain.version_code):
                return plain
            process.keep_forever(plain)  # it owns the display or the window
            return moderngl.create_context(plain.version_code, standalone=True, context=native.loader_of(plain))

    def was_reset(self) -> bool:
        return "GL_ARB_robustness" in self.extensions and bool(self.gl.glGetGraphicsResetStatusARB())

    def take_error(self) -> str | None:
        """The first error since the last call. A driver may hold one of each kind."""
        first = None
        for _ in range(_ERROR_KINDS):
            if (error := self.moderngl.error) == "GL_NO_ERROR":
                break
            first = first or error
        return first

    def _set_aside(self) -> None:
        self._previous = current_bindings(self._systems)
        for system, state in self._previous:
            system.unbind(state)

    def _put_back(self) -> None:
        if self._previous is not None:
            if self._state:
                self._system.unbind(self._state)
            for system, state in self._previous:
                system.bind(state)
            self._previous = None

    def __enter__(self) -> None:
        try:
            self._lock.acquire()
            self._depth += 1
            if self._depth == 1:
                self._set_aside()
                if not (self._state and self._system.bind(self._state)):
                    raise BackendError(f"opengl: the context on {self.renderer} can't be made current; it may be lost")
        except BaseException:
            self.release()
            raise

    def __exit__(self, *_: object) -> None:
        if self._lock._is_owned():
            self._depth -= 1
            try:
                if not self._depth:
                    self._put_back()
            except BaseException:
                self.release()
                raise
            self._lock.release()

    def release(self) -> None:
        """Undo this thread's `with` blocks, however far their entries and exits got."""
        if self._lock._is_owned():
            self._depth = 0
            self._put_back()
            while self._lock._is_owned():
                self._lock.release()


def _egl_contexts(egl: WindowSystem, systems: list[WindowSystem], failures: list[Exception]) -> list[Context]:
    contexts: list[Context] = []
    for index in range(_MAX_EGL_DEVICES):
        try:
            context = Context(egl, systems, backend="egl", device_index=index, libgl="libGL.so.1", libegl="libEGL.so.1")
        except Exception as error:
            failures.append(error)
            if "device index" in str(error):
                break
        else:
            if not (context.is_software and any(other.is_software for other in contexts)):
                contexts.append(context)
    return contexts


def open_contexts() -> list[Context]:
    """One context for each GPU that EGL lists on Linux, or else the system's default one."""
    failures: list[Exception] = []
    contexts: list[Context] = []
    systems = window_systems()
    for system in systems:
        if isinstance(system, EGL):
            contexts = _egl_contexts(system, systems, failures)
        elif not contexts and (sys.platform in ("darwin", "win32") or os.environ.get("DISPLAY")):
            try:
                contexts = [Context(system, systems)]
            except Exception as error:
                failures.append(error)
    if not contexts:
        cause = failures[0] if failures else "no OpenGL library was found"
        raise BackendError(f"opengl: no OpenGL 3.3 context could be made ({cause}). {driver_advice('opengl')}")
    return contexts
