"""Opening OpenGL contexts, and using one from any thread."""

import os
import sys
import threading
from typing import Any

import moderngl

from shadergrad.backends.opengl import native
from shadergrad.core.errors import BackendError

_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")
_ADVICE = "Install your GPU's OpenGL driver (Debian and Ubuntu: `apt install libegl1 libgl1 libgl1-mesa-dri`)."
_MAX_EGL_DEVICES = 16


class Context:
    """A context that `with` locks and binds. A call from a thread without it would give garbage, not an error."""

    def __init__(self, egl: native.EGL | None, **settings: Any) -> None:
        self._egl = egl
        self._lock = threading.RLock()
        self._depth = 0
        self._previous = egl.current() if egl else None
        with native.keeping_default_context():
            try:  # some drivers give just the version that is asked for
                self.moderngl = moderngl.create_context(require=430, standalone=True, **settings)
            except Exception:
                self.moderngl = moderngl.create_context(require=330, standalone=True, **settings)
        self.gl = native.Functions(self.moderngl)
        self.renderer: str = self.moderngl.info["GL_RENDERER"]
        self.is_software = any(word in self.renderer.lower() for word in _SOFTWARE_RENDERERS)
        self.extensions: set[str] = set(self.moderngl.extensions)
        self._unbind()

    def _unbind(self) -> None:
        self.moderngl.__exit__(None, None, None)
        if self._egl and self._previous:
            self._egl.restore(self._previous)

    def __enter__(self) -> None:
        self._lock.acquire()
        self._depth += 1
        if self._depth == 1:  # binding isn't re-entrant
            self._previous = self._egl.current() if self._egl else None
            self.moderngl.__enter__()

    def __exit__(self, *_: object) -> None:
        try:
            if self._depth == 1:
                self._unbind()
        finally:
            self._depth -= 1
            self._lock.release()


def _egl_contexts(failures: list[Exception]) -> list[Context]:
    contexts: list[Context] = []
    try:
        egl = native.EGL()
    except OSError as error:
        failures.append(error)
        return contexts
    for index in range(_MAX_EGL_DEVICES):
        try:
            context = Context(egl, backend="egl", device_index=index, libgl="libGL.so.1", libegl="libEGL.so.1")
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
    contexts = _egl_contexts(failures) if sys.platform == "linux" else []
    if not contexts and (sys.platform != "linux" or os.environ.get("DISPLAY")):
        try:
            contexts = [Context(None)]
        except Exception as error:
            failures.append(error)
    if not contexts:
        raise BackendError(f"opengl: no OpenGL 3.3 context could be made ({failures[0]}). {_ADVICE}")
    return contexts
