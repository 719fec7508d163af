"""What the system's Vulkan loader needs, whether wgpu calls it or we do."""

import contextlib
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def runtime_directory() -> Iterator[None]:
    """Without this variable, Mesa's search for a Wayland display prints an error."""
    missing = sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ
    if missing:
        import tempfile

        os.environ["XDG_RUNTIME_DIR"] = tempfile.gettempdir()
    try:
        yield
    finally:
        if missing:
            del os.environ["XDG_RUNTIME_DIR"]
