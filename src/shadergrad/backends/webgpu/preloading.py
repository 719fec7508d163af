"""Loading Vulkan's drivers while wgpu imports. Both are slow, and only the import needs the GIL."""

import contextlib
import ctypes
import sys
import threading
from collections.abc import Iterator


def _load_drivers() -> None:
    """The loader opens every driver to answer this, which shortens the search for adapters."""
    with contextlib.suppress(OSError, AttributeError):  # the search for adapters says what is missing
        loader = ctypes.CDLL("libvulkan.so.1")
        loader.vkEnumerateInstanceExtensionProperties(None, ctypes.byref(ctypes.c_uint32()), None)


@contextlib.contextmanager
def loading_drivers() -> Iterator[None]:
    """Meanwhile the import of an extension module would wait for the system's loader, so cffi has to come first."""
    thread = threading.Thread(target=_load_drivers, name="shadergrad-drivers")
    if sys.platform == "linux":
        with contextlib.suppress(RuntimeError):  # from Python 3.12, exit handlers can't start threads
            thread.start()
    try:
        yield
    finally:
        if thread.is_alive():
            thread.join()
