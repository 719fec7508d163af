"""What a release stored opens whole, and what is stored now names only paths that will stay.

If an old pickle lacks a name here, because the name left a module that still exists, import it there.
"""

import io
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import shadergrad as sg
from shadergrad import nn, old_paths
from shadergrad.core.pickling import reduction
from tests.project.api_reference import MODULES
from tests.release.record import public_callables
from tests.release.samples import GROUPS, on_host
from tests.support import assert_close, assert_same, run_python, using

HERE = Path(__file__).parent
FIRST = HERE / "0.1.0"
SAMPLES = {
    (path.parent.name, *key): sample
    for path in sorted(HERE.glob("*/samples.pickle"))
    for key, sample in pickle.loads(path.read_bytes()).items()
}
ON_EVERY_BACKEND = [key for key in SAMPLES if key[1] in ("layers", "optimizers", "models")]


def globals_of(data):
    found = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name))
            return super().find_class(module, name)

    Noting(io.BytesIO(data)).load()
    return {(module, name) for module, name in found if module.partition(".")[0] in ("shadergrad", "onnx")}


def unstable_globals(value):
    stable = {*public_callables(), ("shadergrad", "_restore"), ("shadergrad.onnx", "UnsupportedError")}
    stable |= {("shadergrad.types", name) for name in sg.types.__all__}
    return {
        (module, name)
        for module, name in globals_of(pickle.dumps(value)) - stable
        if not (module in MODULES and not hasattr(sys.modules[module], "__path__"))  # a public module's own classes
    }


def check(key):
    """The released pickle, and a new one made from it."""
    (data, expected), use = SAMPLES[key], GROUPS[key[1]][1]
    assert not unstable_globals(pickle.loads(data))
    for arguments in (pickle.loads(data), pickle.loads(pickle.dumps(pickle.loads(data)))):
        for ours, theirs in zip(on_host(use(*arguments)), expected, strict=True):
            if not isinstance(theirs, np.ndarray):
                assert ours == theirs
            elif theirs.dtype.kind == "f":
                assert ours.dtype == theirs.dtype
                assert_close(ours, theirs, 2e-3 if key[2] == "float16 precision" else 1e-5)
            else:
                assert_same(ours, theirs)


@pytest.mark.parametrize("key", ON_EVERY_BACKEND, ids="-".join)
def test_a_released_pickle_gives_the_released_results(backend, key):
    check(key)


@pytest.mark.parametrize("key", [key for key in SAMPLES if key not in ON_EVERY_BACKEND], ids="-".join)
def test_each_operator_and_each_other_object_opens(key):
    with using("cpu"):
        check(key)


@pytest.mark.parametrize("path", sorted(HERE.glob("*/callables.pickle")), ids=lambda path: path.parent.name)
def test_every_public_function_and_class_is_found_by_its_released_path(path):
    released, current = pickle.loads(path.read_bytes()), public_callables()
    assert len(released) > 250 and released == {key: current[key] for key in released}


def test_the_modules_that_old_pickles_name_are_all_listed():
    pickles = [data for key, (data, _) in SAMPLES.items() if key[0] == FIRST.name]
    with using("cpu"):
        named = set().union(*map(globals_of, [*pickles, (FIRST / "callables.pickle").read_bytes()]))
    modules = {module for module, _ in named if module.startswith("shadergrad")} - set(MODULES)
    assert modules <= old_paths.OLD_MODULES
    for module, name in named:  # as if each module were gone
        assert module not in modules or old_paths._find(module, name) is getattr(sys.modules[module], name)


def test_new_pickles_name_only_stable_paths():
    with using("cpu"):
        assert not unstable_globals([make() for group, (make, _) in GROUPS.items() if group != "operators"])
        assert unstable_globals(old_paths._find)  # the scan does see a private name
    ours = [value for value in public_callables().values() if value.__module__.startswith("shadergrad")]
    assert not unstable_globals(ours)


def test_pickles_open_in_a_process_that_has_imported_nothing(tmp_path):
    with using("cpu"):
        old = [SAMPLES[FIRST.name, "others", "a tensor's device"][0], SAMPLES[FIRST.name, "models", "weights"][0]]
        new = [pickle.dumps(pickle.loads(data)) for data in old]
    for number, pickles in enumerate((old, new)):
        (path := tmp_path / str(number)).write_bytes(pickle.dumps(pickles))
        code = f"""
            import pathlib, pickle
            (device,), (model, feeds) = map(pickle.loads, pickle.loads(pathlib.Path({str(path)!r}).read_bytes()))
            print(device, model.run(feeds)["y"].shape)
        """
        result = run_python(code, SHADERGRAD_DEVICE="cpu")
        assert result.stdout == "cpu (3, 40)\n", result.stderr


def test_state_of_a_later_version_asks_for_a_newer_release():
    class Later:
        def __reduce__(self):
            return reduction("Tensor", 99, b"")

    with pytest.raises(ValueError, match="Tensor of version 99, which needs a newer shadergrad"):
        pickle.loads(pickle.dumps(Later()))


def check_training_goes_on(model, optimizer):
    """The two were stored after three steps like this one."""
    x = sg.linspace(-1, 1, 100, device=optimizer.steps.device).reshape(2, 2, 5, 5)
    assert optimizer.steps.item() == 3
    assert_close(model(x), np.load(FIRST / "model_output.npy"))
    optimizer.update(model, sg.grad(lambda m: (m(x, training=True) ** 2).mean())(model))
    assert_close(model(x, training=True), np.load(FIRST / "model_output_after_one_more_step.npy"))


def test_the_first_releases_checkpoint(backend):
    model = nn.Sequential(nn.Conv2d(2, 3, 3, key=sg.random.key(5)), nn.BatchNorm(3), nn.relu)
    optimizer = sg.optim.AdamW(model, learning_rate=0.5)
    sg.load(FIRST / "checkpoint.safetensors", into={"model": model, "optimizer": optimizer})
    check_training_goes_on(model, optimizer)


def test_the_first_releases_objects(backend):
    objects = pickle.loads((FIRST / "objects.pickle").read_bytes())
    device = sg.ones(1).device
    check_training_goes_on(*sg.tree_map(lambda x: x.to_device(device), [objects["model"], objects["optimizer"]]))
    (name,) = (info.name for info in objects["onnx"].inputs)
    (y,) = objects["onnx"].run({name: np.float32([[1, 10]])}).values()
    assert y.tolist() == [[41, 52, 63]]
    assert_close(objects["tensor"], np.linspace(-1, 1, 100).reshape(2, 2, 5, 5), 1e-7)
    assert (objects["tensor"].dtype, objects["spec"]) == (sg.float32, sg.Spec((2, 3)))
