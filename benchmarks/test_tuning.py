"""`shadergrad tune` from the real defaults, and from deliberately bad ones. The user's own file is left alone."""

import json
import time

import pytest

import shadergrad as sg
from benchmarks.measuring import is_full_size, normal, on_device, raise_clocks, sized
from shadergrad.cli import main
from shadergrad.cli.tune import contest
from shadergrad.shaders import tuning
from tests.support import assert_close, using

BAD_DEFAULTS = {"giant products": "narrow", "huge half products": "deep", "rows of attention": "1"}
SIDE, TOKENS = sized((4096, 2048), (64, 64))


def works():
    """Other sizes than the command times."""
    a, q = normal(SIDE, SIDE), on_device(normal(1, 16, TOKENS, 64))
    return {
        f"a float32 product of {SIDE}³": (sg.matmul, on_device(a), on_device(a)),
        f"a float16 product of {SIDE}³": (sg.matmul, *[on_device(a.astype(sg.float16))] * 2),
        f"attention of 16×{TOKENS}×64": (sg.nn.scaled_dot_product_attention, q, q, q),
    }


@pytest.mark.parametrize("backend", ["vulkan"])
def test_recovery_from_bad_defaults(backend, report, monkeypatch, tmp_path, capsys):
    def measure(contender, choices):
        for work, (function, *arguments) in cases.items():
            jitted = sg.jit(function)
            with contest.tuned_as(sg.ones(1).device, tuple(choices.items())):
                result = jitted(*arguments).numpy()
            assert_close(result, expected.setdefault(work, result), 5e-3)
            if is_full_size():
                raise_clocks()
            ms = min(contest.device_ms(lambda: jitted(*arguments)) for _ in range(sized(10, 1)))  # noqa: B023
            report(f"tuning, {work}", contender, ms, "ms")

    monkeypatch.setattr(tuning, "folder", lambda: tmp_path)
    with using(backend):
        cases, expected = works(), {}
        measure("the defaults", {})
        for name, bad in BAD_DEFAULTS.items():
            monkeypatch.setattr(tuning.KNOBS[name], "default", bad)
        measure("bad defaults", {})
        start = time.perf_counter()
        assert main(["tune", backend, "--json", "--quiet", "--seconds", str(sized(20, 2))]) == 0
        report("shadergrad tune", backend, time.perf_counter() - start, "s")
        outcome = json.loads(capsys.readouterr().out)
        assert not any(result["faults"] for result in outcome["results"])
        measure("bad defaults, tuned", outcome["choices"])
