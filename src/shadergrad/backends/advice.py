"""How to get a driver on the user's system."""

import contextlib
import platform
import sys

# By the names in os-release: what installs Mesa and the loaders.
_COMMANDS = {
    "debian": {
        "Vulkan": "apt install libvulkan1 mesa-vulkan-drivers",
        "OpenGL": "apt install libegl1 libgl1 libgl1-mesa-dri",
    },
    "fedora": {
        "Vulkan": "dnf install vulkan-loader mesa-vulkan-drivers",
        "OpenGL": "dnf install mesa-libEGL mesa-libGL mesa-dri-drivers",
    },
    "arch": {"Vulkan": "pacman -S vulkan-icd-loader vulkan-driver", "OpenGL": "pacman -S mesa libglvnd"},
}


def _distributions() -> list[str]:
    with contextlib.suppress(OSError):
        release = platform.freedesktop_os_release()
        return [release["ID"], *release.get("ID_LIKE", "").split()]
    return []


def driver_advice(backend: str) -> str:
    system: str = sys.platform
    if system == "win32":
        return "Install the current graphics driver from your GPU's maker."
    if system == "darwin":
        if backend == "vulkan":
            return "macOS has no Vulkan of its own; use device='webgpu', which runs on Metal."
        return "macOS brings its own drivers; a virtual machine may have no GPU."
    api = "OpenGL" if backend == "opengl" else "Vulkan"
    command = next((_COMMANDS[name][api] for name in _distributions() if name in _COMMANDS), None)
    return f"Install your GPU's {api} driver" + (f" (for Mesa's: `{command}`)." if command else ", or Mesa's.")


def moderngl_advice() -> str:
    if (sys.platform, platform.machine()) in (("linux", "x86_64"), ("win32", "AMD64"), ("darwin", "arm64")):
        return "Run `pip install moderngl`."
    return (
        f"It has no wheel for {platform.machine()} on this system, so it was left out. No other backend needs it. "
        "With a C++ compiler, `pip install moderngl` builds it."
    )
