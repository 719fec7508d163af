import json
import traceback

import numpy as np
import pytest

import shadergrad as sg
from tests.cli.models import save_text
from tests.support import assert_close, counting, forget_programs, runtime


@pytest.mark.gpu
def test_a_profile_sees_every_kind_of_event(gpu_backend, tmp_path, capsys):
    forget_programs()
    with sg.profile(show=True, trace=tmp_path / "t.json") as profile, counting() as change:
        sg.jit(lambda x: x * 2)(np.ones(10, np.float32)).numpy()
        with sg.options(cpu_forward=True):
            sg.asarray([1.0]) + 1
        with sg.options(strict=False):
            sg.exp(sg.asarray([1.0], dtype=sg.float64))
    kinds = ["trace", "compile", "upload", "launch", "download", "forwarded", "fallback"]
    assert [event.kind for event in profile.events] == kinds
    assert [event.nbytes for event in profile.events if event.nbytes] == [40, 40]
    assert len(profile.kernels) == change.launches + change.forwarded + change.fallbacks
    assert [kernel.backend for kernel in profile.kernels] == [gpu_backend.partition("-")[0], "cpu", "cpu"]
    table = capsys.readouterr().out
    assert all(kind in table for kind in kinds) and "in 5 more" in profile.table(2)
    slices = [item for item in json.loads((tmp_path / "t.json").read_text())["traceEvents"] if item["ph"] == "X"]
    assert [item["cat"] for item in slices] == kinds and all(item["ts"] >= 0 <= item["dur"] for item in slices)


def test_profiles_nest_and_end(backend):
    x = sg.ones(3)
    with sg.profile() as outer:
        x + 1
        with sg.profile() as inner:
            x + 1
    x + 1
    assert (len(outer.kernels), len(inner.kernels)) == (2, 1)
    assert [total.calls for total in outer.totals() if total.kind == "launch"] == [2]


def test_a_jit_function_shows_its_graph_and_shaders_without_running(gpu_backend):
    w = sg.asarray(np.ones((3, 4)))
    function = sg.jit(lambda x: sg.nn.relu(x @ w + 1.5))
    with counting() as change:
        graph, shaders = function.graph(sg.Spec((2, 3))), function.shaders(sg.Spec((2, 3)))
    assert (change.launches, change.programs_compiled) == (0, 0)
    assert graph.startswith("%0: float32[2, 3] = input") and "matmul(" in graph and "-> relu(add(_, 1.5))" in graph
    function(sg.ones((2, 3)))
    with sg.profile() as profile:
        function(sg.asarray(np.ones((2, 3))))
    assert list(shaders) == [kernel.name for kernel in profile.kernels]
    assert all(("#version" if "opengl" in gpu_backend else "fn main(") in text for text in shaders.values())


def test_a_term_that_is_used_twice_is_shown_once(gpu_backend):
    def squarings(x):
        for _ in range(12):
            x = x * x
        return x

    assert sg.jit(squarings).graph(sg.Spec(3)).count("multiply") == 12


def _makes_nan(x):
    shifted = x - 2
    logarithm = sg.log(shifted)
    return (logarithm * 2).sum()


@pytest.mark.gpu
@pytest.mark.parametrize("wrap", [lambda f: f, sg.jit, lambda f: sg.jit(sg.grad(f))], ids=["eager", "jit", "grad"])
def test_check_nan_leads_to_the_first_operation(either_placement, wrap):
    function, x = wrap(_makes_nan), sg.asarray([[3.0, 1.0]])
    function(x)
    with sg.options(check_nan=True):
        with pytest.raises(
            FloatingPointError, match=r"^log: made 1 NaN in float32\[1, 2\], the first at \[0, 1\]"
        ) as e:
            function(x)
        checked = function(x + 2)
    assert "logarithm = sg.log(shifted)" in "".join(traceback.format_tb(e.tb))
    assert_close(checked, function(x + 2))


def test_check_nan_passes_on_a_nan_that_was_given_and_sees_one_in_a_gradient(backend):
    with sg.options(check_nan=True):
        assert np.isnan((sg.asarray([np.nan]) + 1).item())
        with pytest.raises(FloatingPointError):
            sg.grad(lambda x: sg.sqrt(x) * 0)(sg.asarray(0.0))


def test_check_nan_names_the_onnx_node(backend, tmp_path):
    model = sg.onnx.load(save_text(tmp_path / "m.onnx", "m (float[2] x) => (float[2] y) { n = Neg(x)  y = Sqrt(n) }"))
    with sg.options(check_nan=True):
        assert model.run({"x": np.float32([-4, -9])})["y"].tolist() == [2, 3]
        with pytest.raises(FloatingPointError, match=r"Sqrt.*made 2 NaN"):
            model.run({"x": np.float32([4, 9])})


@pytest.mark.parametrize("gpu_backend", ["opengl-fragment"], indirect=True)
def test_the_timer_query_that_hardware_uses(gpu_backend, monkeypatch):
    monkeypatch.setattr(runtime().backend.context, "is_software", False)
    with sg.profile() as profile:
        assert (sg.asarray([1.0]) + 1).item() == 2
    assert [kernel.ms >= 0 for kernel in profile.kernels] == [True]
