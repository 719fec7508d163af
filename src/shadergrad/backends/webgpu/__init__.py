"""The WebGPU backend, on wgpu: Vulkan, Metal or Direct3D 12."""

from collections.abc import Callable
from functools import partial
from typing import Any

from shadergrad.backends.advice import driver_advice
from shadergrad.backends.threads import meanwhile
from shadergrad.backends.trial import tried_adapter
from shadergrad.core.errors import BackendError
from shadergrad.core.runtime import process
from shadergrad.core.runtime.backend import Adapter, Backend

_TYPE_ORDER = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}


def _import_backend() -> Callable[[Any], Backend]:
    from shadergrad.backends.webgpu.backend import WebGPUBackend

    return WebGPUBackend


def discover() -> list[Adapter]:
    from shadergrad.backends.webgpu.c_parsing import parsing_briefly
    from shadergrad.backends.webgpu.preloading import loading_drivers

    process.starting_driver("webgpu")
    try:
        with parsing_briefly(), loading_drivers():
            from shadergrad.backends.webgpu import native
    except (ImportError, OSError, RuntimeError) as error:
        raise BackendError(f"webgpu: the wgpu package doesn't load ({error}). Run `pip install wgpu`.") from error
    except AssertionError as error:
        raise BackendError(
            "webgpu: wgpu doesn't load if its logger exists; import it before configuring that"
        ) from error
    try:
        found, start = meanwhile(native.find_adapters, _import_backend)
    except RuntimeError as error:
        raise BackendError(f"webgpu: the search for adapters failed ({error}). {driver_advice('webgpu')}") from error
    if not found:
        raise BackendError(f"webgpu: no adapter was found. {driver_advice('webgpu')}")
    return [
        tried_adapter(adapter.info["device"], adapter.info["adapter_type"] == "CPU", partial(start, adapter))
        for adapter in sorted(found, key=lambda adapter: _TYPE_ORDER.get(adapter.info["adapter_type"], 2))
    ]
