"""The OpenGL backend, on moderngl: fragment shaders over textures (3.3), or compute shaders over buffers (4.3)."""

from functools import partial

from shadergrad.backends.advice import moderngl_advice
from shadergrad.backends.trial import tried_adapter
from shadergrad.core.errors import BackendError
from shadergrad.core.runtime import process
from shadergrad.core.runtime.backend import Adapter


def discover() -> list[Adapter]:
    process.starting_driver("opengl")
    try:
        from shadergrad.backends.opengl.backend import OpenGLBackend
        from shadergrad.backends.opengl.context import open_contexts
    except ImportError as error:
        raise BackendError(f"opengl: moderngl doesn't load ({error}). {moderngl_advice()}") from error
    contexts = sorted(open_contexts(), key=lambda context: context.is_software)
    return [tried_adapter(each.renderer, each.is_software, partial(OpenGLBackend, each)) for each in contexts]
