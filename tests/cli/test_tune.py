"""`shadergrad tune` and its file. The times are faked, and benchmarks/test_tuning.py has real ones."""

import json
from dataclasses import replace

import pytest

import shadergrad as sg
from shadergrad.cli import main
from shadergrad.cli.tune import contest, works
from shadergrad.core.runtime.backend import MatrixShape
from shadergrad.shaders import family, tuning
from shadergrad.shaders.kernels.tuned import gemm
from tests.support import limits, run_on, runtime, using

SMALL = works.Work(sg.matmul, ((40, 16), (16, 40)))
CHOICES = (("small products", "square"),)
IDENTITY = tuning.Identity("webgpu", "Some GPU (R)/2", "1.0")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    family.register_all()
    monkeypatch.setattr(tuning, "folder", lambda: tmp_path / "shadergrad")


@pytest.fixture
def tune(monkeypatch, capsys):
    """Runs the command on one small product, whose tiles take the given milliseconds."""

    def device_ms(run):
        (launch,) = run.func._traced(run.args, {}).plan.launches
        return times.get(dict(launch.program.parameters)["TILE"], 10)

    def call(*words, **ms):
        times.update({gemm._NAMED[name]: time for name, time in ms.items()})
        status = main(["tune", "webgpu", "--json", "--quiet", *words])
        return status, json.loads(capsys.readouterr().out)

    times = {}
    monkeypatch.setattr(works, "works_for", lambda _: {"small products": SMALL})
    monkeypatch.setattr(contest, "device_ms", device_ms)
    monkeypatch.setattr(contest, "_SECONDS_OF_ROUNDS", 0)
    monkeypatch.setattr(tuning.KNOBS["small products"], "candidates", {n: gemm._NAMED[n] for n in ("small", "square")})
    with using("webgpu"):
        yield call


def test_a_clear_winner_is_kept_until_a_reset(tune):
    assert tune(small=5, square=4.9)[1]["choices"] == {}
    status, report = tune(square=3)
    assert (status, report["choices"]) == (0, dict(CHOICES))
    assert tuning.load(runtime().backend.identity) == CHOICES
    assert tune("--seconds", "1e-9")[1]["results"] == []
    assert tune("--reset")[0] == 0 and not list(tuning.folder().iterdir())


def test_it_recovers_from_a_bad_default(tune, monkeypatch):
    knob = tuning.KNOBS["small products"]
    monkeypatch.setattr(knob, "default", "square")
    assert knob.of(()) == gemm._NAMED["square"]
    assert tune(small=1, square=7)[0] == 0
    assert knob.of(tuning.load(runtime().backend.identity)) == gemm._NAMED["small"]


def test_a_wrong_candidate_loses_however_fast_it_is(tune, monkeypatch):
    split = gemm.split

    def short_of_terms(call, product, tile, parts):
        return split(call, product._replace(depth=8) if tile == gemm._NAMED["square"] else product, tile, parts)

    monkeypatch.setattr(gemm, "split", short_of_terms)
    _, report = tune(square=1)
    assert report["choices"] == {} and "relative error" in report["results"][0]["faults"]["square"]


@pytest.mark.parametrize("words", [["cpu"], ["webgpu", "--seconds", "nan"], ["nothing"]])
def test_what_cant_be_tuned(words, capsys):
    assert main(["tune", *words]) == 2 and not tuning.folder().exists()
    assert capsys.readouterr().err.count("\n") == 1


def test_the_stored_form_is_fixed():
    stored = {"format": 1, "backend": "webgpu", "device": IDENTITY.device, "driver": "1.0", "choices": dict(CHOICES)}
    path = tuning.store(IDENTITY, CHOICES)
    assert (path.name, json.loads(path.read_text())) == ("tuning-webgpu-Some-GPU-R-2.json", stored)
    path.write_text(json.dumps(stored), "utf-8-sig")  # as an editor may save it
    assert tuning.load(IDENTITY) == CHOICES and tuning.load(IDENTITY._replace(device="Another")) == ()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda text: text.replace('"1.0"', '"0.9"'), "for the driver '0.9'"),
        (lambda text: text.replace('"square"', '"round"'), "another version"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "another version"),
        (lambda text: text.replace('"square"', "[]"), "damaged"),
        (lambda text: text[:40], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 10**6, "damaged"),
    ],
)
def test_a_stale_or_damaged_file_is_ignored_with_a_warning(change, reason):
    path = tuning.store(IDENTITY, CHOICES)
    path.write_text(change(path.read_text()))
    with pytest.warns(RuntimeWarning, match=f"{reason}.*shadergrad tune webgpu"):
        assert tuning.load(IDENTITY) == ()


@pytest.mark.slow
def test_a_new_process_uses_what_was_kept(compute_backend, tmp_path):
    tuning.store(runtime().backend.identity, CHOICES)
    code = """
        from tests.support import shaders_run
        result, shaders = shaders_run(sg.matmul, sg.ones((40, 16)), sg.ones((16, 40)))
        print(result.numpy().min(), shaders["matmul_tiled"]["TILE"].rows)
    """
    assert run_on(compute_backend, code, XDG_CACHE_HOME=str(tmp_path)).split() == ["16.0", "64"]


@pytest.mark.slow
def test_each_knob_has_work_whose_launches_it_changes(monkeypatch):
    """On a device like an H100. Nothing runs."""
    with using("vulkan"):
        features = limits().features | {family.COOPERATIVE_MATRIX, family.SUBGROUPS, family.NATIVE_FLOAT16}
        shapes = (MatrixShape("float16", 16, 16, 16),)
        large = replace(
            limits(), features=features, matrix_shapes=shapes, subgroup_size=32, threads=1024, shared_bytes=48 << 10
        )
        monkeypatch.setattr(runtime().backend, "limits", lambda options: large)
        assert set(works.works_for(large)) == set(tuning.KNOBS)
        for name, work in works.works_for(large).items():
            arguments, plans = work.arguments(), set()
            for candidate in tuning.KNOBS[name].candidates:
                with contest.tuned_as(sg.ones(1).device, ((name, candidate),)):
                    plans.add(tuple(sg.jit(work.function)._traced(arguments, {}).plan.launches))
            assert len(plans) > 1, name


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shapes"),
    [("pixels of NHWC depthwise", ((1, 5, 11, 8), (8, 1, 3, 3))), ("rows of attention", ((1, 2, 40, 16),) * 3)],
)
def test_candidates_that_no_default_reaches_are_right(compute_backend, name, shapes):
    work = works.works_for(limits())[name]._replace(shapes=shapes)
    result = contest.contest(tuning.KNOBS[name], work, sg.ones(1).device, (), float("inf"))
    assert not result.faults and set(result.ms) == set(tuning.KNOBS[name].candidates)
