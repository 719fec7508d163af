import re
import subprocess
import sys

import numpy as np
import pytest

from tests.cli.models import save_dense
from tests.support import ROOT, assert_close, using


@pytest.mark.hazardous
@pytest.mark.slow
def test_batch_inference_on_a_local_cluster_with_a_device_for_each_worker(tmp_path):
    for backend in ("webgpu", "opengl-fragment"):
        with using(backend):
            expected = save_dense(tmp_path, rows=103)
    arguments = "dense.onnx x.npy y.npy --batch-size 8 --devices webgpu opengl"
    line = [sys.executable, ROOT / "examples" / "dask_inference.py", *arguments.split()]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert_close(np.load(tmp_path / "y.npy"), expected)
    counts = {device: int(count) for count, device in re.findall(r"(\d+) batches on (\w+)", result.stdout)}
    assert counts.keys() == {"webgpu", "opengl"} and sum(counts.values()) == 13
