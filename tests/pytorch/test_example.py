"""The fine-tuning example, end to end."""

import runpy

import pytest

from tests.onnx.real_models import from_hub
from tests.support import ROOT

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.slow
def test_fine_tuning_reaches_the_pytorch_module(on_cpu, tmp_path, capsys):
    from_hub(MODEL, "config.json")  # which skips the test where there is no hub
    before, after = runpy.run_path(str(ROOT / "examples" / "fine_tune.py"))["main"](MODEL, 12, tmp_path)
    assert before < 0.6 and after > 0.8
    assert "12/12" in capsys.readouterr().err and (tmp_path / "model.safetensors").exists()
