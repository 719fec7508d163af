"""The quick run, and proof that the comparison notices faults."""

import numpy as np
import pytest

import shadergrad as sg
from tests.differential import command
from tests.differential.generator import BATCH, MAX_RANK, generate
from tests.differential.kinds import report
from tests.differential.reference import FUNCTIONS
from tests.differential.runner import buffers_filled_with_nan, check, execute, judge
from tests.differential.verdict import Verdict


def assert_all_agree(seeds, backend):
    verdicts = [(program, check(program, [backend])) for program in map(generate, seeds)]
    reports = [report("operations", x.seed, x, verdict) for x, verdict in verdicts if verdict.mismatches]
    assert not reports, "\n\n".join(reports)
    assert sum(verdict.undecided for _, verdict in verdicts) < 0.01 * sum(verdict.compared for _, verdict in verdicts)


@pytest.mark.costly
@pytest.mark.gpu
def test_random_programs_agree_with_numpy(backend):
    assert_all_agree(range(500) if backend == "cpu" else range(0, 12 * BATCH, 5), backend)


@pytest.mark.slow
def test_more_random_programs_agree_with_numpy(gpu_backend):
    assert_all_agree(range(12 * BATCH, 36 * BATCH, 3), gpu_backend)


def test_programs_cover_every_function_setting_and_rank():
    programs = [generate(seed) for seed in range(0, 1500 * BATCH, BATCH)]
    values = [value for program in programs for value in program.inputs]
    assert {step.name for program in programs for step in program.steps.values()} == {*FUNCTIONS, "astype"}
    assert {value.ndim for value in values} == set(range(MAX_RANK + 1))
    assert any(not value.size for value in values)
    assert sum(value.dtype == sg.bfloat16 for value in values) > 0.04 * len(values)
    switches = ("cpu_forward", "fast_kernels", "shape_uniforms")
    assert len({(program.is_jitted, *map(program.options.get, switches)) for program in programs}) == 16
    assert str(generate(7)) == str(generate(7))


def _off_by_a_thousandth(y):
    return y * np.float32(1.001) if y.dtype == np.float32 else y


def _nan_dropped(y):
    return np.where(np.isnan(y), 0, y) if y.dtype.kind == "f" else y


def _last_element_stale(y):
    return np.append(y.ravel()[:-1], np.zeros(min(1, y.size), y.dtype)).reshape(y.shape)


@pytest.mark.parametrize("fault", [_off_by_a_thousandth, _nan_dropped, _last_element_stale])
@pytest.mark.slow
def test_a_faulty_result_is_noticed(fault):
    changed = noticed = 0
    with sg.options(device="cpu"):
        for program in map(generate, range(0, 300 * BATCH, BATCH)):
            *earlier, last = execute(program)[0]
            with np.errstate(all="ignore"):
                faulty = np.asarray(fault(last))
            if not np.array_equal(faulty, last, equal_nan=True):
                is_noticed = judge(program, [*earlier, faulty], verdict := Verdict()) is not None
                if is_noticed or not verdict.undecided:  # where any answer is right, a changed one is no fault
                    changed += 1
                    noticed += is_noticed
    assert changed > 20
    assert noticed > 0.95 * changed


def test_blocks_are_handed_out_full_of_nan(gpu_backend):
    device = sg.asarray(0).device
    with buffers_filled_with_nan(device):
        lease = sg.ones(4).to_device(device)._value.storage.lease
    block = device._runtime.call(device._runtime.backend.read, lease.memory, sg.Spec(64))
    assert (block[:4] == 1).all()
    assert np.isnan(block[-4:]).all()


def test_the_command_resumes_from_its_journal(tmp_path, capsys):
    arguments = ["--backends", "cpu", "--first-seed", "5", "--journal", str(tmp_path / "journal")]
    assert command.main([*arguments, "--programs", "3"]) == 0
    assert command.main([*arguments, "--programs", "7", "--jobs", "2"]) == 0
    assert "7 of 7 programs, 0 with a mismatch" in capsys.readouterr().out
    assert len((tmp_path / "journal").read_text().strip().splitlines()) == 7


def test_the_command_prints_a_reproducer(monkeypatch, capsys):
    monkeypatch.setattr(sg, "add", sg.maximum)
    assert command.main(["--kinds", "operations", "--backends", "cpu", "--programs", "200"]) == 1
    assert "python -m tests.differential --kinds operations --programs 1 --first-seed" in capsys.readouterr().out
