"""The plug-in in tests/hazards.py, on made-up tests and a made-up GPU."""

import textwrap

import pytest

from tests.support import run_python

TESTS = """
    import os, time, pytest

    @pytest.mark.hazardous
    def test_marked(): pass

    @pytest.mark.hazardous
    @pytest.mark.gpu
    def test_both(): pass

    def test_unmarked(): os.fork

    @pytest.mark.timeout(0.05)
    def test_stalled(): time.sleep(0.5)

    def test_last(): pass
"""


@pytest.mark.parametrize(
    ("hardware", "flags", "outcomes", "words"),
    [
        (False, [], ".EEF.", "must be marked `hazardous`"),
        (True, ["-k", "not stalled"], "sEE.", "can't be in the `gpu` subset"),
        (True, ["--hazardous"], ".EE.", "test_stalled ran for more than 0.05 s"),
    ],
)
def test_what_runs_where(tmp_path, hardware, flags, outcomes, words):
    (tmp_path / "test_it.py").write_text(textwrap.dedent(TESTS))
    arguments = [str(tmp_path), "-qq", "-p", "pytest_timeout", "-p", "tests.hazards", "-W", "ignore", *flags]
    code = f"""
        import pytest, tests.hazards
        tests.hazards.has_hardware_gpu = lambda: {hardware}
        pytest.main({arguments})
    """
    result = run_python(code, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert result.stdout.split()[0] == outcomes and words in result.stdout, result.stdout + result.stderr
