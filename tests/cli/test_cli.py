import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.cli import bench, main, reporting
from shadergrad.testing import Case
from tests.cli.models import save_dense, save_text
from tests.support import assert_close


@pytest.fixture
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sg.options(device="cpu"):
        yield save_dense(tmp_path)


@pytest.fixture
def command(capsys):
    def call(line):
        status = main([*line.split(), "--quiet"])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in line else out, err

    return call


def test_devices_lists_and_tests_each(command):
    status, report, _ = command("devices --json")
    assert status == 0 and [entry["device"] for entry in report["devices"]] == [str(d) for d in sg.devices()]
    assert {entry["self_test"] for entry in report["devices"]} == {"passed"}
    assert all(entry["limits"]["bindings"] >= 8 for entry in report["devices"] if entry["backend"] != "cpu")


def test_a_failed_self_test_is_shown_and_sets_the_status(command, monkeypatch):
    monkeypatch.setattr(sg.testing, "CASES", [Case("matmul", lambda: 1 / 0)])
    status, out, err = command("devices")
    assert status == 1 and "self-test  matmul: ZeroDivisionError" in out and "self-test failed on" in err
    status, out, _ = command("check cpu")
    assert status == 1 and "FAILED matmul" in out and "0 of 1" in out


def test_devices_says_why_a_backend_did_not_start(tmp_path):
    for name in ("wgpu", "moderngl"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('not installed')")
    (tmp_path / "abacus.py").write_text(
        "import shadergrad as sg\n"
        "def register(): sg.register_backend('abacus', lambda: 1 / 0, interface_version=1, priority=99)"
    )
    (metadata := tmp_path / "abacus-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: abacus\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[shadergrad.backends]\nbroken = absent:f\nabacus = abacus:register\n")
    line = [sys.executable, "-m", "shadergrad", "devices"]
    result = subprocess.run(line, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.startswith("cpu: ")
    assert "pip install wgpu" in result.stdout and "pip install moderngl" in result.stdout
    assert "abacus: ZeroDivisionError" in result.stdout and "'broken' did not load" in result.stdout


def test_run(expected, command, backend):
    status, report, err = command(f"run dense.onnx -i x.npy -d {backend.partition('-')[0]} --strict --json")
    assert (status, err, report["outputs"]) == (0, "", {"y": {"shape": [5, 4], "dtype": "float32"}})
    assert_close(np.load("dense.outputs.npz")["y"], expected)


@pytest.mark.parametrize("given", ["x=x.npy", "named.npz", "x=named.npz", "unnamed.npz", "big_endian.npy"])
def test_ways_to_give_an_input(expected, command, given):
    x = np.load("x.npy")
    np.savez("named.npz", x=x)
    np.savez("unnamed.npz", x)
    np.save("big_endian.npy", x.astype(">f4"))
    assert command(f"run dense.onnx -i {given} -o out.npz")[0] == 0
    assert_close(np.load("out.npz")["y"], expected)


def test_random_inputs_follow_the_seed_and_outputs_keep_any_name(expected, command):
    save_text("m.onnx", "m (float[N] a, int64[2] b) => (float[N] file, int64[2] y) { file = Neg(a)  y = Neg(b) }")
    for name, seed in (("p", 1), ("q", 1), ("r", 2)):
        assert command(f"run m.onnx -s a=7 -s b=2 --seed {seed} -o {name}.npz")[0] == 0
    p, q, r = (np.load(f"{name}.npz")["file"].tolist() for name in "pqr")
    assert len(p) == 7 and p == q != r


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("walk", 2, "invalid choice"),
        ("run dense.onnx", 2, "no value for input 'x'"),
        ("run dense.onnx -s 2xsix", 2, "not a shape"),
        ("run dense.onnx -s z=2x6", 2, "no input 'z'"),
        ("run dense.onnx -s 2x6 -i x.npy", 2, "given twice"),
        ("run dense.onnx -i x.npy -d tpu", 2, "unknown device"),
        ("run dense.onnx -i x.npy -o dense.onnx", 2, ".npz"),
        ("run dense.onnx -i a.npz -o ./a.npz", 2, "overwrite"),
        ("bench dense.onnx", 2, "declared as ('N', 6)"),
        ("bench dense.onnx -s 2x6 -n 0", 2, "--runs"),
        ("run dense.onnx -s 2x5", 1, "must have shape"),
        ("run absent.onnx", 1, "absent.onnx"),
        ("run x.npy", 1, "it is a NumPy .npy array"),
        ("run dense.onnx -i dense.onnx", 1, "not a whole .npy or .npz file of numbers: it is an ONNX model"),
        ("run dense.onnx -i x.npy -d cpu:5", 3, "no device cpu:5"),
    ],
)
def test_errors_are_one_line(expected, command, line, status, words):
    result = command(f"{line} --json")
    assert result[0] == status and words in result[1]["error"]
    assert result[2] == f"shadergrad: error: {result[1]['error']}\n"
    assert sorted(os.listdir()) == ["dense.onnx", "x.npy"]


def test_an_interrupt(expected, command, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(sg.onnx.Model, "run", interrupt)
    assert command("run dense.onnx -i x.npy") == (130, "", "shadergrad: error: interrupted\n")


def test_bench(expected, command, backend):
    status, report, _ = command("bench dense.onnx -s 9x6 -n 3 --compare --trace t.json --json")
    assert status == 0 and report["relative_errors"]["y"] < 1e-5 and report["fallbacks"] == {}
    assert 0 < report["warm_ms"]["min"] <= report["warm_ms"]["median"] and report["cold_ms"]["first_run"] > 0
    assert sum(row["calls"] for row in report["kernels"]) == report["launches"] > 0 and os.path.exists("t.json")


def test_bench_names_fallbacks_and_strict_refuses_them(expected, command, gpu_backend):
    save_text("m.onnx", "m (double[3] x) => (double[3] y) { y = Exp(x) }")
    with sg.options(strict=False):
        assert "fallbacks  map:exp (1)" in command("bench m.onnx -n 1")[1]
        assert command("bench m.onnx --strict")[0] == 3


def test_bench_fails_when_the_results_differ(expected, command, monkeypatch):
    monkeypatch.setattr(bench, "flattened", lambda outputs: {name: x + 1 for name, x in outputs.items()})
    status, out, err = command("bench dense.onnx -i x.npy --compare")
    assert status == 1 and "relative error" in out and "from ONNX Runtime: y" in err


def test_progress_shows_only_on_long_work(capsys, monkeypatch):
    with reporting.Progress(quiet=False) as progress:
        progress.step("quick")
    monkeypatch.setattr(reporting, "_TICK_SECONDS", 0.01)
    shown = ""
    with reporting.Progress(quiet=False) as progress:
        progress.step("slow")
        while "slow" not in shown:
            time.sleep(0.02)
            shown += capsys.readouterr().err
    assert "quick" not in shown


@pytest.mark.skipif(os.name != "posix", reason="needs links")
@pytest.mark.parametrize(
    "line",
    [
        "run dense.onnx -i ./in.npz -o ./in.npz",
        "run dense.onnx -i x=folder/../in.npz -o {here}/in.npz",
        "run dense.onnx -i link.npz -o in.npz",
        "run dense.onnx -i in.npz -o folder/up/in.npz",
        "run dense.onnx -i x=~/in.npz -o in.npz",
        "run dense.onnx -i ./dense.outputs.npz",
        "bench dense.onnx -i in.npz --trace ./in.npz",
        "bench dense.onnx -i in.npz --trace {here}/dense.onnx",
    ],
)
def test_an_input_is_never_overwritten_however_it_is_spelled(expected, command, tmp_path, monkeypatch, line):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("in.npz", "dense.outputs.npz"):
        np.savez(name, x=np.load("x.npy"))
    os.mkdir("folder")
    os.symlink("..", "folder/up")
    os.symlink("in.npz", "link.npz")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    status, _, err = command(line.format(here=tmp_path))
    assert status == 2 and "would overwrite the input" in err
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


@pytest.mark.parametrize(
    ("file", "given", "save"),
    [
        ("wide.npy", "wide.npy", lambda file, x: np.save(file, np.asfortranarray(x, ">f8"))),
        ("IN.NPZ", "IN.NPZ", lambda file, x: np.savez_compressed(file, x=x)),
        ("x=1.npy", "x=1.npy", np.save),
        ("x=1.npy", "x=x=1.npy", np.save),
        ("rate=0.1.npy", "rate=0.1.npy", np.save),
        ("other.npz", "other.npz", lambda file, x: np.savez(file, photo=x)),
    ],
)
def test_inputs_as_people_save_them(expected, command, backend, file, given, save):
    with open(file, "wb") as opened:
        save(opened, np.load("x.npy"))
    assert command(f"run dense.onnx -i {given} -o OUT.NPZ")[::2] == (0, "")
    assert_close(np.load("OUT.NPZ")["y"], expected)


def test_integer_inputs_of_another_width(expected, command, backend):
    save_text("m.onnx", "m (int64[2] ids, int32[2] b) => (int64[2] y, int32[2] z) { y = Neg(ids)  z = Neg(b) }")
    np.savez("in.npz", ids=np.int32([5, 7]), b=np.int64([1, 2]))
    assert command("bench m.onnx -i in.npz -n 1 --compare")[0] == command("run m.onnx -i in.npz -o out.npz")[0] == 0
    assert [x.tolist() for x in np.load("out.npz").values()] == [[-5, -7], [-1, -2]]


@pytest.mark.parametrize("shape", ["2X6", "2×6", "(2,6)", "x=[2,6]"])
def test_ways_to_write_a_shape(expected, command, shape):
    assert command(f"run dense.onnx -s {shape} --json")[1]["inputs"]["x"]["shape"] == [2, 6]
