"""A program written against a release keeps working: no name goes, and no call, flag or option stops being accepted."""

import json
from pathlib import Path

import pytest

import shadergrad as sg
from shadergrad.core import options
from tests.release.surface import _parameters, breaks, surface

SURFACES = sorted(Path(__file__).parent.glob("*/surface.json"))


@pytest.mark.parametrize("path", SURFACES, ids=lambda path: path.parent.name)
def test_nothing_released_is_gone_or_refused(path):
    released = json.loads(path.read_text())
    assert len(released) > 800
    assert breaks(released, surface()) == []


RELEASED_OPTIONS = {
    "device": "cpu", "cpu_forward": False, "cpu_forward_limit": 5, "strict": True, "shape_uniforms": False,
    "parallel_compile": False, "fast_kernels": False, "gl_stage": "fragment", "memory_limit": 9, "check_nan": True,
    "portable_limits": True, "max_texture_size": 64,
}  # fmt: skip


def test_options_are_taken_as_keywords_and_from_the_environment(monkeypatch):
    with sg.options(**RELEASED_OPTIONS):
        given = options.current_options()
    for name, value in RELEASED_OPTIONS.items():
        monkeypatch.setenv(f"SHADERGRAD_{name.upper()}", str(value))
    for found in (given, options._from_environment()):
        assert {name: getattr(found, name) for name in RELEASED_OPTIONS} == RELEASED_OPTIONS


@pytest.mark.parametrize(
    ("later", "is_compatible"),
    [
        (lambda x, /, a, b=1, *, c=2, d=3: 0, True),
        (lambda renamed, a=0, b=1, c=2, **more: 0, True),
        (lambda x, /, b=1, a=0, *, c=2: 0, False),
        (lambda x, a, /, b=1, *, c=2: 0, False),
        (lambda x, /, a, *, b=1, c=2: 0, False),
        (lambda x, /, a, b=5, *, c=2: 0, False),
        (lambda x, /, a, b, *, c=2: 0, False),
        (lambda x, /, a, b=1: 0, False),
        (lambda x, /, a, b=1, *, c=2, d: 0, False),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(later, is_compatible):
    old, new = ({"f": {"call": _parameters(f)}} for f in (lambda x, /, a, b=1, *, c=2: 0, later))
    assert (breaks(old, new) == []) == is_compatible
    assert breaks(old, {}) == ["f: is gone"]
