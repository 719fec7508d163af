"""A model file is untrusted input."""

import re

import onnx
import pytest

from tests.onnx.building import assert_agree, results
from tests.onnx.samples import SELECTS, floats
from tests.support import counting, run_python


def fuzz(*arguments):
    """In a process of its own, where the caps on memory and time can be set, and a crash is seen as one."""
    result = run_python(f"import sys; from tests.onnx.fuzzing import main; sys.exit(main({arguments!r}))")
    assert result.returncode == 0, result.stdout + result.stderr
    ran, refused, _ = map(int, re.findall(r"\d+", result.stdout))
    assert min(ran, refused) > 0.15 * (ran + refused)


@pytest.mark.hazardous
def test_mutations_give_a_result_or_a_clear_error():
    fuzz("--count", "1000")


@pytest.mark.hazardous
@pytest.mark.slow
def test_mutations_of_onnxs_own_cases():
    fuzz("--count", "3000", "--cases")


@pytest.mark.hazardous
@pytest.mark.slow
def test_mutations_on_a_gpu(gpu_backend):
    fuzz("--count", "100", "--backend", gpu_backend)


def test_names_never_enter_shader_text(gpu_backend):
    """Programs are cached by all that their text is made from, so a renamed model must find them all."""
    renamed, suffix = onnx.ModelProto(), '*/ } #error "{x}" $x \\ ü\n'
    renamed.CopyFrom(SELECTS)
    graph = renamed.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.name += suffix
    for edges in (edges for node in graph.node for edges in (node.input, node.output)):
        edges[:] = [name + suffix for name in edges]
    expected = results(SELECTS, {"x": floats(20) * 2})
    with counting() as change:
        assert_agree(results(renamed, {"x" + suffix: floats(20) * 2}), expected, 0)
    assert change.launches and not change.programs_compiled
