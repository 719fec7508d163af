"""The wave simulation that is fitted through `scan`, end to end."""

import runpy
import sys

import pytest

from tests.support import ROOT


@pytest.mark.gpu
@pytest.mark.slow
def test_the_fit_finds_the_speed(backend, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fit_wave_speed.py", "--size", "24", "--out", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / "fit_wave_speed.py"), run_name="__main__")
    assert float(capsys.readouterr().out.partition(" by the fit")[0].split()[-1]) == pytest.approx(0.7, abs=0.01)
    assert (tmp_path / "wave_speed.png").read_bytes().startswith(b"\x89PNG")
