"""Which of wgpu's adapters are listed on each system, and how wgpu is started for that."""

from types import SimpleNamespace

import pytest

from shadergrad.backends.webgpu import native


def adapter(api, name, vendor, device):
    return SimpleNamespace(info={"backend_type": api, "device": name, "vendor_id": vendor, "device_id": device})


ADAPTERS = [
    adapter("D3D12", "Card", 1, 1),
    adapter("D3D12", "Card", 1, 1),
    adapter("D3D12", "Chip", 2, 2),
    adapter("D3D12", "Old", 1, 3),
    adapter("Vulkan", "Card (TM)", 1, 1),
    adapter("Vulkan", "Card (TM)", 1, 1),
    adapter("Vulkan", "Chip", 7, 7),
    adapter("Metal", "Apple", 0, 0),
    adapter("OpenGL", "Other", 0, 0),
]
THROUGH_VULKAN = ["Vulkan Card (TM)", "Vulkan Card (TM)", "Vulkan Chip"]


@pytest.fixture
def search(monkeypatch):
    def search(system, chosen="", has_dxc=False):
        def find_library(name):
            if not has_dxc:
                raise RuntimeError(name)

        settings = {}
        monkeypatch.setenv("WGPU_BACKEND_TYPE", chosen)
        monkeypatch.setattr(native, "sys", SimpleNamespace(platform=system))
        monkeypatch.setattr(native, "set_instance_extras", settings.update)
        monkeypatch.setattr(native, "get_library_filename", find_library)
        monkeypatch.setattr(native.wgpu.gpu, "enumerate_adapters_sync", lambda: ADAPTERS)
        return ["{backend_type} {device}".format(**found.info) for found in native.find_adapters()], settings

    return search


@pytest.mark.parametrize(
    ("system", "chosen", "probed", "listed"),
    [
        ("win32", "", ["Vulkan", "DX12"], [*THROUGH_VULKAN, "D3D12 Old"]),
        ("win32", "D3D12", ["DX12"], ["D3D12 Card", "D3D12 Card", "D3D12 Chip", "D3D12 Old"]),
        ("win32", "Vulkan", ["Vulkan"], THROUGH_VULKAN),
        ("linux", "", ["Vulkan"], THROUGH_VULKAN),
        ("linux", "OpenGL", ["Vulkan"], THROUGH_VULKAN),
        ("darwin", "", ["Metal"], ["Metal Apple"]),
    ],
)
def test_each_gpu_is_listed_once_through_the_best_api(search, system, chosen, probed, listed):
    assert search(system, chosen) == (listed, {"backends": probed, "dx12_compiler": "fxc"})


def test_direct3d_compiles_with_dxc_where_that_is_installed(search):
    assert search("win32", has_dxc=True)[1]["dx12_compiler"] == "dxc"
