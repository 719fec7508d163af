"""The package and the example plug-in as a user gets them: built, installed, and run outside the checkout."""

import json
import os
import subprocess
import sys
import tomllib
import venv
import zipfile

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.cli.models import save_dense
from tests.support import ROOT, assert_close, run_python, using

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def call(*words, cwd, **environment):
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | environment
    result = subprocess.run(list(map(str, words)), cwd=cwd, env=settings, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    return folder


def install_and_run(environment, folder, *requirements):
    """Only the declared dependencies are there, so this also finds an import that isn't declared."""
    pip = [*PIP, "--python", environment / "bin" / "python"]
    call(*pip, "uninstall", "--yes", "shadergrad", cwd=folder)
    call(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", *requirements, cwd=folder)
    place = call(environment / "bin" / "python", "-c", "import shadergrad; print(shadergrad.__file__)", cwd=folder)
    assert place.startswith(str(environment))
    expected = save_dense(folder)
    for backend in ("webgpu", "opengl-fragment"):
        with using(backend):
            device = backend.partition("-")[0]
        line = f"run dense.onnx --input x.npy --device {device} --strict --output {device}.npz --json"
        report = json.loads(call(environment / "bin" / "shadergrad", *line.split(), cwd=folder))
        assert (report["device"], report["fallbacks"]) == (device, 0)
        assert_close(np.load(folder / f"{device}.npz")["y"], expected)


@pytest.mark.slow
def test_a_wheel_built_from_the_source_archive(environment, tmp_path):
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())
    sources = (path for path in (ROOT / "src").rglob("*") if path.suffix in (".py", ".wgsl", ".typed"))
    assert {path.relative_to(ROOT / "src").as_posix() for path in sources} | {"shadergrad/py.typed"} <= packed
    install_and_run(environment, tmp_path, f"{wheel}[onnx]")


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_git_url(environment, tmp_path):
    install_and_run(environment, tmp_path, f"git+{ROOT.as_uri()}", "onnx")


@pytest.mark.slow
def test_the_example_plug_in_is_found_and_conforms(tmp_path):
    source, site = ROOT / "examples" / "torch_backend", tmp_path / "site"
    call(*PIP, "install", "--no-deps", "--no-build-isolation", "--target", site, source, cwd=tmp_path)
    line = (sys.executable, "-m", "shadergrad", "check", "torch", "--json")
    cases = {case["name"]: case for case in json.loads(call(*line, cwd=tmp_path, PYTHONPATH=str(site)))["cases"]}
    assert not [case for case in cases.values() if case["error"]]
    for name in ("arithmetic", "matmul", "transpose", "attention"):  # the last one by decomposition
        assert cases[name]["launches"] > 0 == cases[name]["fallbacks"], name
    assert cases["sort"]["fallbacks"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
@pytest.mark.parametrize("system", ["manylinux_2_28", "pc-windows-msvc", "apple-darwin"])
def test_wheels_alone_suffice(system, processor, tmp_path):
    """uv reads markers for the target, which pip doesn't. The oldest Python that we take is tried, and a new one."""
    target = f"{processor}-{system}"
    has_opengl = target in ("x86_64-manylinux_2_28", "x86_64-pc-windows-msvc", "aarch64-apple-darwin")
    (tmp_path / "required.in").write_text("\n".join(PROJECT["dependencies"]))
    resolve = [sys.executable, "-m", "uv", "pip", "compile", "required.in", "--only-binary", ":all:"]
    for version in ("3.11", "3.14"):
        target_options = ["--python", sys.executable, "--python-platform", target, "--python-version", version]
        pins = call(*resolve, *target_options, "--system-certs", cwd=tmp_path)
        names = {line.partition("==")[0] for line in pins.splitlines()}
        assert {"numpy", "wgpu"} <= names
        assert ("moderngl" in names) == has_opengl


def test_every_declared_dependency_is_locked_at_a_version_that_it_allows():
    pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#")
    for group in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            name = canonicalize_name(requirement.name)
            assert name == "shadergrad" or (name in pins and pins[name] in requirement.specifier), "run `make lock`"


def test_rarely_used_modules_load_on_first_use():
    code = """
        import sys, shadergrad as sg
        late = ("cli", "extend", "interop", "llm", "onnx", "testing")
        print([name for name in late if f"shadergrad.{name}" in sys.modules])
        sg.extend.custom_op, sg.interop.attach, sg.testing.CASES
        print([name for name in ("wgpu", "moderngl", "pytest") if name in sys.modules])
    """
    assert run_python(code).stdout == "[]\n[]\n"
