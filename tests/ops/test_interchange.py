"""Data in and out: lists, NumPy, PyTorch, Pillow, DLPack, pickles and text."""

import copy
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import shadergrad as sg
from tests.ops.strategies import FALLBACK_DTYPES, GPU_DTYPES
from tests.support import assert_same, run_python

_GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
AWKWARD = {
    "strided": _GRID[::2, ::-3],
    "transposed": _GRID.T,
    "read-only": np.broadcast_to(_GRID[0], (3, 6)),
    "big-endian": _GRID.astype(">f4"),
    "unaligned": np.frombuffer(b"\0" + _GRID.tobytes(), np.float32, offset=1),
    "0-d": np.array(3, np.float32),
    "empty": _GRID[:0],
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("convert", [sg.asarray, sg.from_dlpack])
def test_awkward_numpy_arrays(backend, convert, name):
    assert_same(convert(AWKWARD[name]) + 1, AWKWARD[name].astype(np.float32) + 1)


@pytest.mark.parametrize("dtype", GPU_DTYPES + FALLBACK_DTYPES, ids=str)
def test_every_type_leaves_and_comes_back(backend, dtype):
    values = np.array([[0, 1, 100]], dtype)
    x = sg.asarray(values, dtype=dtype).to_device(sg.asarray(0).device)
    for result in (
        np.from_dlpack(x),
        torch.from_dlpack(x),
        sg.from_dlpack(x),
        pickle.loads(pickle.dumps(x)),
        copy.deepcopy(x),
    ):
        assert_same(result, values)
    assert pickle.loads(pickle.dumps(x)).device is x.device


def test_pytorch_tensors_come_in(backend):
    source = torch.arange(6, dtype=torch.float64).reshape(2, 3).T
    for x in (sg.asarray(source), sg.from_dlpack(source), sg.zeros((3, 2)) + source):
        assert_same(x, source.float())
    assert_same(sg.from_dlpack(torch.tensor([2**40])), np.int64([2**40]))


def test_an_object_with_only_dlpack(backend):
    class Exporter:
        __dlpack__, __dlpack_device__ = _GRID.__dlpack__, _GRID.__dlpack_device__

    assert_same(sg.asarray(Exporter()), _GRID)


def test_memory_is_never_shared(backend):
    source = np.float32([1, 2])
    tensors = [sg.asarray(source), sg.from_dlpack(source), sg.from_dlpack(torch.from_numpy(source))]
    source[0] = 9
    for x in tensors:
        for exported in (x.numpy(), np.asarray(x), torch.from_dlpack(x)):
            exported[1] = 9
        assert x.tolist() == [1, 2]
    for refused in (sg.asarray, sg.from_dlpack):
        with pytest.raises(ValueError, match="copy=False"):
            refused(source, copy=False)
    for settings in ({"copy": False}, {"dl_device": (2, 0)}, {"stream": 1}):
        with pytest.raises(BufferError):
            tensors[0].__dlpack__(**settings)


def test_pillow_images(backend):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 5, 3), np.uint8)
    image = Image.fromarray(pixels)
    assert_same(sg.asarray(image), pixels)
    assert_same(Image.fromarray(sg.flip(image, axis=0).numpy()), pixels[::-1])
    bitmap = image.convert("1")
    assert sg.asarray(bitmap).sum().item() == np.count_nonzero(bitmap.convert("L"))


def test_lists(backend):
    half = sg.asarray(np.float16(1))
    assert_same(sg.asarray([[1, True], range(2)]), np.int32([[1, 1], [0, 1]]))
    assert_same(sg.asarray([np.ones(2), [2, 3]]), np.float32([[1, 1], [2, 3]]))
    assert_same(sg.asarray([half, 2.0]), np.float16([1, 2]))
    assert_same(sg.asarray([2**70], dtype=sg.float32), np.float32([2.0**70]))
    assert_same(sg.asarray([2**64 - 1, 1], dtype=sg.uint64), np.uint64([2**64 - 1, 1]))
    with sg.options(device="cpu"):
        assert sg.asarray([[half], [half]]).device is half.device


def test_numpy_functions_take_tensors(backend):
    x = sg.asarray(_GRID)
    assert type(np.exp(x)) is np.ndarray
    assert type(_GRID + x) is type(np.float32(2) * x) is type(_GRID.T @ x) is sg.Tensor
    for name in ("sum", "mean", "max", "min", "var", "std", "prod", "any", "all", "argmax", "median"):
        np.testing.assert_allclose(getattr(np, name)(x, axis=0), getattr(np, name)(_GRID, axis=0), rtol=1e-6)
    assert (5 in x, 0.5 in x) == (True, False)


def test_a_pickle_loads_where_its_device_is_missing(tmp_path):
    source = """
        import pickle, shadergrad as sg
        from shadergrad.core.runtime.backend import INTERFACE_VERSION, Adapter
        sg.register_backend("elsewhere", lambda: [Adapter("other", False, None)], interface_version=INTERFACE_VERSION)
        with open({path!r}, "wb") as file:
            pickle.dump(sg.asarray([1.5], dtype=sg.float64, device="elsewhere"), file)
    """
    finished = run_python(source.format(path=str(tmp_path / "tensor")))
    assert finished.returncode == 0, finished.stderr
    with sg.options(device="cpu"):
        x = pickle.loads((tmp_path / "tensor").read_bytes())
    assert str(x.device) == "cpu"
    assert_same(x, np.float64([1.5]))


def test_a_pickle_from_hardware_never_lands_on_a_software_rasteriser(gpu_backend):
    x = sg.ones(2)
    load, (*state, _) = x.__reduce__()
    with sg.options(device="cpu"):
        assert load(*state, False).device is (sg.ones(2).device if x.device.is_software else x.device)


def test_text(backend):
    device = sg.asarray(0).device
    assert repr(sg.asarray([[1, 2], [3, 4]])) == f"Tensor([[1, 2],\n        [3, 4]], dtype=int32, device='{device}')"
    assert repr(sg.zeros(5000)).endswith(f"..., 0., 0., 0.], shape=(5000,), dtype=float32, device='{device}')")
    assert f"{sg.asarray(0.25):.1%}" == "25.0%"
    seen = []
    sg.jit(lambda x: seen.append(repr(x)) or x)(sg.ones(2))
    assert seen == [f"Tensor(<traced>, shape=(2,), dtype=float32, device='{device}')"]
