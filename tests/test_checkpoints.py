import gzip
import json
import os
import struct
import sys
import threading
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch

import shadergrad as sg
from shadergrad import nn, optim
from tests.cli.models import save_dense
from tests.nn.reference import normal
from tests.support import assert_close, assert_same, peak_host_bytes


def training_state(seed):
    model = nn.Sequential(nn.Linear(3, 2, key=sg.random.key(seed)), nn.BatchNorm(2), nn.relu)
    return {"model": model, "optimizer": optim.Adam(model, 0.1)}


def stepper(state):
    def step(x):
        gradients = sg.grad(lambda model: model(x, training=True).sum())(state["model"])
        state["optimizer"].update(state["model"], gradients)

    return sg.jit(step)


def test_training_resumes_exactly(backend, tmp_path):
    original, resumed = training_state(0), training_state(1)
    step, resumed_step = stepper(original), stepper(resumed)
    step(normal(8, 3))
    resumed_step(normal(8, 3, seed=1))  # loading has to reach a trace that exists already
    original["optimizer"].learning_rate = 0.05
    sg.save(tmp_path / "state.safetensors", original)
    assert sg.load(tmp_path / "state.safetensors", into=resumed) is resumed
    step(normal(8, 3, seed=2))
    resumed_step(normal(8, 3, seed=2))
    for actual, expected in zip(sg.tree_leaves(resumed), sg.tree_leaves(original), strict=True):
        assert_same(actual, expected)


def laid_out(entries, metadata):
    """A safetensors file, made without the library."""
    header, data = {"__metadata__": metadata}, b""
    for name, (dtype, shape, values) in entries.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


# Files like this one exist. Never change it: add one for each new format.
FORMAT_1 = {
    "model.0.weight": ("F32", [1, 2], struct.pack("<2f", 1, 2)),
    "model.1.weight": ("F32", [1], struct.pack("<f", 3)),
    "model.1.bias": ("F32", [1], struct.pack("<f", 4)),
    "model.1.running_mean": ("F32", [1], struct.pack("<f", 5)),
    "model.1.running_var": ("F32", [1], struct.pack("<f", 6)),
    "adam.steps": ("I32", [], struct.pack("<i", 7)),
    "adam.rate": ("F32", [], struct.pack("<f", 8)),
    "adam.first_moment.weight": ("F32", [1, 2], struct.pack("<2f", 9, 10)),
    "adam.second_moment.weight": ("F32", [1, 2], struct.pack("<2f", 11, 12)),
    "sgd.steps": ("I32", [], struct.pack("<i", 13)),
    "sgd.velocity.weight": ("F32", [1, 2], struct.pack("<2f", 14, 15)),
}


def test_format_1_opens(on_cpu, tmp_path):
    path = tmp_path / "old.safetensors"
    path.write_bytes(laid_out(FORMAT_1, {"shadergrad_format": "1"}))
    model = nn.Sequential(nn.Linear(2, 1, bias=False, key=sg.random.key(0)), nn.BatchNorm(1))
    adam, sgd = optim.Adam(model[0]), optim.SGD(model[0], optim.cosine_decay(0.1, 9), momentum=0.9)
    sg.load(path, into={"model": model, "adam": adam, "sgd": sgd})
    norm = model[1]
    tensors = [model[0].weight, norm.weight, norm.bias, norm.running_mean, norm.running_var, adam.steps]
    tensors += [adam.learning_rate, adam.first_moment["weight"], adam.second_moment["weight"]]
    tensors += [sgd.steps, sgd.velocity["weight"]]
    assert np.concatenate([x.numpy().ravel() for x in tensors]).tolist() == list(range(1, 16))


def test_types_and_odd_shapes_survive(on_cpu, tmp_path):
    arrays = {
        name: np.arange(6).reshape(2, 3).T.astype(name) for name in ("bool", "uint8", "int64", "float16", "float64")
    }
    arrays |= {"scalar": np.array(np.nan, np.float32), "empty": np.zeros((0, 3), np.int32)}
    for tree in (arrays, {name: sg.asarray(x.T, dtype=x.dtype).T for name, x in arrays.items()}):
        sg.save(tmp_path / "all", tree, metadata={"note": "text"})
        loaded = sg.load(tmp_path / "all")
        assert loaded.keys() == arrays.keys()
        for name, array in arrays.items():
            assert_same(loaded[name], array)
    with safetensors.safe_open(tmp_path / "all", "numpy") as file:
        assert file.metadata() == {"note": "text", "shadergrad_format": "1"}


def test_files_pass_to_and_from_pytorch(on_cpu, tmp_path):
    ours, path, x = training_state(0)["model"], tmp_path / "weights.safetensors", normal(4, 3)
    theirs = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2), torch.nn.ReLU()).eval()
    sg.save(path, ours)
    theirs.load_state_dict(safetensors.torch.load_file(path))
    assert_close(ours(x), theirs(torch.tensor(x)))
    safetensors.torch.save_file(theirs.bfloat16().state_dict(), path)
    with pytest.raises(ValueError, match="num_batches_tracked"):
        sg.load(path, into=ours)
    assert_close(sg.load(path, into=ours, strict=False)(x), theirs.float()(torch.tensor(x)))


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_failed_save_keeps_the_old_file(on_cpu, tmp_path, monkeypatch, failing):
    def full_disk(*_):
        raise OSError("no space left")

    sg.save(tmp_path / "weights", {"x": sg.ones(2)})
    monkeypatch.setattr(os, failing, full_disk)
    with pytest.raises(OSError, match="no space"):
        sg.save(tmp_path / "weights", {"x": sg.zeros(2)})
    assert os.listdir(tmp_path) == ["weights"]
    assert sg.load(tmp_path / "weights")["x"].tolist() == [1, 1]


@pytest.mark.skipif(os.name != "posix", reason="needs links and file modes")
def test_saving_keeps_links_and_permissions(on_cpu, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    sg.save(tmp_path / "link", [sg.ones(1)])
    assert sg.load(tmp_path / "real")["0"].tolist() == [1]
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("second", [{"b": np.ones(3, np.float32)}, {"b": np.ones(2, np.int32)}, {}, {"c": np.ones(2)}])
def test_a_file_that_does_not_fit_changes_nothing(on_cpu, tmp_path, second):
    sg.save(tmp_path / "weights", {"a": np.ones(2), **second})
    tree = {"a": sg.zeros(2), "b": sg.zeros(2)}
    with pytest.raises(ValueError, match=r"^load: .*'b'"):
        sg.load(tmp_path / "weights", into=tree)
    assert tree["a"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a whole"),
        (laid_out(FORMAT_1, {})[:-1], "not a whole"),
        (laid_out({"x": ("F32", [3], bytes(4))}, {}), "not a whole"),
        (laid_out(FORMAT_1, {"shadergrad_format": "999"}), "needs a newer shadergrad"),
    ],
    ids=["empty", "cut short", "wrong size", "from the future"],
)
def test_bad_files(on_cpu, tmp_path, data, message):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(ValueError, match=f"^load: .*{message}"):
        sg.load(tmp_path / "bad")


def test_what_would_be_lost_is_refused(on_cpu, tmp_path):
    x = sg.ones(1)
    for tree in ({"epoch": 3}, {"a.b": x, "a": {"b": x}}, {"__metadata__": x}, {"x": x.astype(sg.complex128)}):
        with pytest.raises((TypeError, ValueError), match=r"^save: "):
            sg.save(tmp_path / "weights", tree)
    with pytest.raises(FileNotFoundError, match=r"^save: "):
        sg.save(tmp_path / "missing" / "weights", {"x": x})
    assert not os.listdir(tmp_path)


def test_the_missing_extra_is_named(on_cpu, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ImportError, match=r"shadergrad\[safetensors\]"):
        sg.save(tmp_path / "weights", {})


def test_bfloat16_is_stored_as_it_is(backend, tmp_path):
    theirs, path = torch.randn(3, 5).bfloat16(), tmp_path / "weights"
    sg.save(path, {"w": sg.asarray(theirs).T * 2, "f": sg.asarray([0.1, 3.4e38])})
    assert torch.equal(safetensors.torch.load_file(path)["w"], theirs.T * 2)
    with pytest.warns(RuntimeWarning, match="'f' holds 3.4e.38, which is infinite in bfloat16"):
        narrowed = sg.load(path, dtype=sg.bfloat16)
    assert narrowed["f"].tolist() == [0.10009765625, np.inf]
    filled = sg.load(path, into={"w": sg.zeros((5, 3), dtype=sg.bfloat16)}, strict=False)
    for loaded in (narrowed, filled, sg.load(path, dtype="stored")):
        assert torch.equal(torch.from_dlpack(loaded["w"]), theirs.T * 2) and loaded["w"].dtype == sg.bfloat16


def test_dtype_converts_the_floats_alone(backend, tmp_path):
    theirs = {"a": torch.tensor([1.5, -2]), "b": torch.tensor([3.0]).bfloat16(), "c": torch.tensor([0.1]).double()}
    safetensors.torch.save_file(theirs | {"n": torch.tensor([7])}, path := tmp_path / "weights")
    for dtype in (sg.float16, "float32"):
        loaded = sg.load(path, dtype=dtype)
        assert_same(loaded.pop("n"), np.int64([7]))
        for name, x in loaded.items():
            assert_same(x, theirs[name].double().numpy().astype(dtype))
    assert [str(x.dtype) for x in sg.load(path).values()] == ["float32", "float32", "float64", "int64"]
    assert [str(sg.load(path, "stored")[name].dtype) for name in "abcn"] == ["float32", "bfloat16", "float64", "int64"]
    for settings in ({"dtype": sg.int32}, {"dtype": "half precision"}, {"dtype": sg.float16, "into": {}}):
        with pytest.raises(TypeError, match=r"^load: "):
            sg.load(path, **settings)


def test_a_value_that_does_not_fit_is_named(backend, tmp_path):
    x = np.zeros(600_000, np.float32)
    x[:2], x[-1] = [np.inf, np.nan], 1e5
    sg.save(path := tmp_path / "weights", {"w": x, "fits": x[:-1], "n": np.int64([3, 1 << 40]), "m": np.int64([3])})
    for load in (
        lambda: sg.load(path, into={"w": sg.zeros(x.size, dtype=sg.float16)}, strict=False),
        lambda: sg.load(path, dtype=sg.float16),
    ):
        with pytest.warns(RuntimeWarning, match="'w' holds 100000, which is infinite in float16") as caught:
            assert load()["w"][-1].item() == np.inf
        assert [warning.filename for warning in caught] == [__file__]
    tree = {"m": sg.zeros(1, dtype=sg.int32), "n": sg.zeros(2, dtype=sg.int32)}
    with pytest.raises(ValueError, match=f"'n' holds {1 << 40}, which doesn't fit int32"):
        sg.load(path, into=tree, strict=False)
    assert tree["m"].tolist() == [0]
    assert sg.load(path, into={"m": tree["m"]}, strict=False)["m"].tolist() == [3]


def test_a_pytorch_state_dict_can_be_saved(backend, tmp_path):
    theirs = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2).bfloat16())
    tree = theirs.state_dict(keep_vars=True) | {"view": torch.arange(6.0).bfloat16().reshape(2, 3).T}
    sg.save(path := tmp_path / "weights", tree)
    stored, loaded = safetensors.torch.load_file(path), sg.load(path)
    for name, x in tree.items():
        assert stored[name].dtype == x.dtype and torch.equal(stored[name], x)
        assert loaded[name].tolist() == x.tolist()
    for call, words in (
        (lambda: sg.save(path, theirs), r"torch\..*Sequential; save its state_dict\(\)"),
        (lambda: sg.save(tree, path), "the path comes first"),
        (lambda: sg.load(path, into=tree, strict=False), r"not the torch\.nn\.parameter\.Parameter at"),
        (lambda: sg.load(path, into=theirs, strict=False), r"can't fill a torch\."),
    ):
        with pytest.raises(TypeError, match=words):
            call()


NEAR_MISSES = {
    "a PyTorch file; convert": lambda file: torch.save({"w": torch.ones(2)}, file),
    "a PyTorch file": lambda file: torch.save({"w": torch.ones(2)}, file, _use_new_zipfile_serialization=False),
    "a NumPy .npz": lambda file: np.savez(file, w=np.ones(2)),
    "a NumPy .npy": lambda file: np.save(file, np.ones(2)),
    "compressed": lambda file: file.write(gzip.compress(laid_out(FORMAT_1, {}))),
    "a Git LFS pointer": lambda file: file.write(b"version https://git-lfs.github.com/spec/v1\n"),
    "a web page": lambda file: file.write(b"\n<!DOCTYPE html>"),
    "a GGUF file": lambda file: file.write(b"GGUF\3\0\0\0" + bytes(16)),
    "the index of a sharded": lambda file: file.write(b'{\n "metadata": {"total_size": 8},\n "weight_map": {}}'),
    "empty": lambda file: None,
}


@pytest.mark.parametrize("kind", NEAR_MISSES)
def test_a_file_of_another_kind_is_named(on_cpu, tmp_path, kind):
    with (tmp_path / "file").open("wb") as file:
        NEAR_MISSES[kind](file)
    for load in (sg.load, sg.onnx.load):
        with pytest.raises(ValueError, match=f"^load: .*it is {kind}"):
            load(tmp_path / "file")


def test_each_loader_points_to_the_other(on_cpu, tmp_path):
    save_dense(tmp_path)
    sg.save(tmp_path / "weights", {"x": sg.ones(2)})
    with pytest.raises(ValueError, match=r"`sg\.onnx\.load` reads"):
        sg.load(tmp_path / "dense.onnx")
    with pytest.raises(ValueError, match=r"`sg\.load` reads"):
        sg.onnx.load(tmp_path / "weights")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_can_be_read(on_cpu, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    (writer := threading.Thread(target=path.write_bytes, args=[laid_out(FORMAT_1, {})])).start()
    assert sg.load(path)["sgd.steps"].item() == 13
    writer.join()


def test_saving_and_loading_hold_the_weights_once(backend, tmp_path):
    arrays = {f"w{n}": np.full((1024, 512), n, np.float32) for n in range(8)}
    size, path = 16 << 20, tmp_path / "weights"
    tensors = {name: sg.asarray(x) + 0 for name, x in arrays.items()}
    assert peak_host_bytes(sg.save, path, {"odd": np.ones((2048, 2048), ">f4").T[::-1]}) < 0.2 * size
    assert peak_host_bytes(sg.save, path, tensors) < 0.3 * size
    assert peak_host_bytes(sg.load, path) < 1.05 * size
    assert peak_host_bytes(sg.load, path, into=tensors) < 1.05 * size
    assert peak_host_bytes(sg.load, path, dtype=sg.float16) < 0.7 * size
    loaded = sg.load(path)
    with path.open("r+b") as file:
        file.write(bytes(size))
    path.unlink()
    for name, x in arrays.items():
        assert_same(loaded[name] + 1, x + 1)
        assert (loaded[name]._value.storage.host is None) == (backend != "cpu")


def test_a_tied_tensor_is_read_once_from_whichever_paths_the_file_has(backend, tmp_path):
    path, table, tied = tmp_path / "weights", normal(2048, 1024), sg.zeros((2048, 1024))
    for names in (["embedding", "head"], ["embedding"]):
        sg.save(path, dict.fromkeys(names, table := table + 1))
        with warnings.catch_warnings(action="error"):
            assert peak_host_bytes(sg.load, path, into={"embedding": tied, "head": tied}) < 1.2 * table.nbytes
        assert_same(tied, table)
    sg.save(path, {"embedding": table, "head": -table})
    with pytest.warns(RuntimeWarning, match="'embedding' and 'head' differ in the file, but are one tensor"):
        sg.load(path, into={"embedding": tied, "head": tied})
    assert_same(tied, -table)
