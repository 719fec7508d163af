"""All of ONNX's operator cases on the CPU, and a seeded sample on each GPU backend."""

import random
from collections import Counter

import pytest

import shadergrad as sg
from tests.onnx.cases import all_cases, is_expected, run_case
from tests.support import using

pytestmark = pytest.mark.slow

SAMPLE = 120


def outcomes(cases):
    found = [(case, *run_case(case)) for case in cases]
    assert [(case.name, message) for case, outcome, message in found if not is_expected(case, outcome, message)] == []
    return Counter(outcome for case, outcome, _ in found if case.group == "core")


def test_every_case_on_the_cpu():
    with using("cpu"):
        counts = outcomes(all_cases().values())
    assert counts["passed"] > 0.95 * counts.total()


def test_a_sample_in_the_gpus_types(gpu_backend):
    cases = random.Random(gpu_backend).sample([case for case in all_cases().values() if case.group != "other"], SAMPLE)
    with sg.options(strict=False):
        counts = outcomes(cases)
    assert counts["fallback"] < 0.1 * counts.total()
