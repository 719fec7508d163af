"""One tiny launch as a device starts. A driver that drops it, or gets it wrong, reports no error."""

from collections.abc import Callable, Hashable

import numpy as np

from shadergrad.backends.threads import meanwhile
from shadergrad.core.dtypes import HostArray, int32
from shadergrad.core.errors import FaultyDriverError
from shadergrad.core.options import Options
from shadergrad.core.runtime.backend import Adapter, Backend, Launch, Limits, Memory
from shadergrad.core.spec import spec_of
from shadergrad.shaders.program import Arguments, Binding, Shader

_THREADS, _QUADS = 64, 100  # two groups, and one is not full
_SPEC = spec_of((4 * _QUADS,), int32)
_FACTOR = 3
_TEXT = "fn block(n: i32) { store_quad(n, x_quad(u.count - 1 - n) * u.factor + n); }\n"


def _launch(limits: Limits) -> Launch:
    is_compute = limits.stage == "compute"
    names = ("first_group" if is_compute else "row_texels", "count", "scalar_zero", "factor")
    x, result = Binding("x", int32, 1), Binding("result", int32, 1)
    shader = Shader(
        "trial", _TEXT, (), "block", (x,), result, 1, int32, None, names, (), limits.stage, _THREADS, limits.page_bytes,
        trusted=False,
    )  # fmt: skip
    uniforms = np.array([0, _QUADS, 0, _FACTOR], "<i4").tobytes()
    return Launch("trial", shader, Arguments(uniforms, -(-_QUADS // _THREADS) if is_compute else _QUADS, 1), _SPEC)


def _two_copies(backend: Backend, kind: Hashable, x: HostArray) -> list[Memory]:
    with backend.active:
        memories = [Memory(backend.allocate(kind, x.nbytes), kind, x.nbytes) for _ in range(2)]
        for memory in memories:
            backend.write(memory, x)
    return memories


def _is_right(backend: Backend) -> bool:
    limits = backend.limits(Options())
    launch, kind = _launch(limits), backend.memory_kind(limits, int32)
    x = np.arange(4 * _QUADS, dtype=int32).reshape(_QUADS, 4)
    compiled, memories = meanwhile(
        lambda: backend.compile([launch.program], False)[0], lambda: _two_copies(backend, kind, x)
    )
    if isinstance(compiled, Exception):
        raise compiled
    with backend.active:
        backend.run([backend.prepare(launch, compiled, (0, 1))], memories)
        result = backend.read(memories[1], _SPEC).reshape(x.shape)
        for memory in memories:
            backend.free(memory)
    return np.array_equal(result, x[::-1] * _FACTOR + np.arange(_QUADS)[:, None])


def tried_adapter(name: str, is_software: bool, start: Callable[[], Backend]) -> Adapter:
    """One that starts only if it computes rightly."""

    def start_and_try() -> Backend:
        if not _is_right(backend := start()):
            raise FaultyDriverError(f"{name} gave wrong numbers in a trial, so it isn't used. Update its driver.")
        return backend

    return Adapter(name, is_software, start_and_try)
