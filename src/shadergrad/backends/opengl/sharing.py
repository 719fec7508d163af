"""Sharing buffers and textures with a moderngl renderer, through a second context so that its state is untouched."""

import threading
from functools import partial
from typing import Any

import moderngl

from shadergrad.backends.opengl import native
from shadergrad.backends.opengl.backend import OpenGLBackend
from shadergrad.backends.opengl.binding import EGL, State, WindowSystem, current_bindings, window_systems
from shadergrad.backends.opengl.context import Context
from shadergrad.backends.opengl.memory import Buffers, ForeignBuffer, ForeignTexture
from shadergrad.core.errors import BackendError
from shadergrad.core.runtime.backend import Adapter, Memory
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import unlisted_device
from shadergrad.core.runtime.pool import Lease, Shared

_TEXTURE_UNITS = 16


class SharedContext(Context):
    """Each switch between this context and the renderer's makes the new one wait, on the GPU, for the old one."""

    def __init__(self, partner: Any, system: WindowSystem, state: State, systems: list[WindowSystem]) -> None:
        self.partner, self._partner_state = partner, state
        self._is_ready, self._thread = False, threading.current_thread()
        self._partner_fence: int | None = None
        super().__init__(system, systems)
        with self:
            # This overrides a renderer's filters, under which a fetch from its texture might give zeros.
            self._sampler = self.moderngl.sampler(filter=(moderngl.NEAREST, moderngl.NEAREST))
            for unit in range(_TEXTURE_UNITS):
                self._sampler.use(unit)
        self._is_ready = True

    def _create(self, settings: dict[str, Any]) -> Any:
        system, version = self._system, self.partner.version_code
        system.bind(self._partner_state)
        with native.keeping_default_context():
            if not isinstance(system, EGL):
                return moderngl.create_context(require=version, standalone=True, share=True)
            if not system.bind_new_sharing(version):
                raise BackendError("EGL refused")
            return moderngl.create_context(require=version, standalone=True, context=native.Loader(system.load))

    def _is_current(self, state: State | None) -> bool:
        return self._is_ready and state is not None and self._system.current_context() == state[-1]

    def _fence(self) -> int:
        if self.moderngl.version_code >= 430:
            self.gl.glMemoryBarrier(native.ALL_BARRIERS)
        fence: int = self.gl.glFenceSync(native.COMMANDS_COMPLETE, 0)
        self.gl.glFlush()
        return fence

    def _wait(self, fence: int) -> None:
        self.gl.glWaitSync(fence, 0, native.TIMEOUT_IGNORED)
        self.gl.glDeleteSync(fence)

    def _set_aside(self) -> None:
        if self._is_ready:
            has_partner = self._is_current(self._partner_state)
            # Closing a window also closes the display that this context is on, and binding it then would crash.
            if native.is_released(self.partner) or (threading.current_thread() is self._thread and not has_partner):
                raise BackendError("opengl: the renderer's context was released, or is not current on its thread")
            self._partner_fence = self._fence() if has_partner else None
        super()._set_aside()

    def __enter__(self) -> None:
        super().__enter__()
        fence, self._partner_fence = self._partner_fence, None
        if fence:
            self._wait(fence)

    def _put_back(self) -> None:
        returns_to_partner = any(state[-1] == self._partner_state[-1] for _, state in self._previous or ())
        fence = self._fence() if returns_to_partner and self._is_current(self._state) else None
        super()._put_back()
        if fence:
            self._wait(fence)


def backend_of(device: Device) -> OpenGLBackend:
    assert device._runtime is not None and isinstance(device._runtime.backend, OpenGLBackend)
    return device._runtime.backend


def _current_binding(renderer: Any, systems: list[WindowSystem]) -> tuple[WindowSystem, State]:
    """The thread's context, which must be `renderer`: sharing with another would read that one's objects."""
    bindings = current_bindings(systems)
    if bindings and not native.is_released(renderer):
        system, state = bindings[0]
        system.unbind(state)
        try:
            with renderer:  # does nothing if a window library owns the context
                own = current_bindings(systems)
        finally:
            system.bind(state)
        if not own or own[0][1][-1] == state[-1]:
            return system, state
    raise ValueError("the moderngl context must be current on this thread")


def attach(renderer: Any) -> Device:
    def adapter() -> Adapter:
        systems = window_systems()
        system, state = _current_binding(renderer, systems)
        try:
            context = SharedContext(renderer, system, state, systems)
        except Exception as error:
            raise BackendError(f"opengl: no context can share objects with the renderer's ({error})") from error
        return Adapter(context.renderer, context.is_software, partial(OpenGLBackend, context, is_shared=True))

    return unlisted_device("opengl", lambda device: partner_of(device) is renderer, adapter)


def partner_of(device: Device) -> Any:
    return getattr(backend_of(device).context, "partner", None)


def export(device: Device, lease: Lease) -> Any:
    """The renderer's object for a block. It keeps the block alive, and releasing it frees nothing."""
    renderer, block = partner_of(device), lease.memory.handle
    if isinstance(block, ForeignBuffer | ForeignTexture):
        return block.original
    if isinstance(block, Buffers):
        view = renderer.external_buffer(block.names[0], lease.memory.capacity)
    else:
        view = renderer.external_texture(block.name, block.texture.size, 4, 0, block.texture.dtype)
    view.extra = lease
    return view


def _adopt(original: Any, kind: str | None, nbytes: int) -> tuple[Device, Memory]:
    device = attach(original.ctx)
    backend = backend_of(device)
    assert device._runtime is not None
    context, call = backend.context.moderngl, device._runtime.call
    block = call(ForeignTexture, context, original) if kind else call(ForeignBuffer, context, backend.staging, original)
    return device, Memory(block, Shared(kind, backend.claim), nbytes)


def adopt_buffer(buffer: Any) -> tuple[Device, Memory]:
    if native.is_released(buffer):
        raise ValueError("the buffer was released")
    return _adopt(buffer, None, buffer.size)


def adopt_texture(texture: Any) -> tuple[Device, Memory]:
    if native.is_released(texture):
        raise ValueError("the texture was released")
    width, height = texture.size
    if texture.components != 4 or texture.samples or width & (width - 1):
        raise ValueError(
            "the texture needs 4 components, no multisampling, and a width that is a power of two; "
            "read any other into a buffer with `read_into`, which stays on the GPU"
        )
    return _adopt(texture, texture.dtype, width * height * 4 * int(texture.dtype[1]))
