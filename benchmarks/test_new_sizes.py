"""A size that a model has never seen, beside the same size again: a host array in, a host array out."""

import statistics
import time

import numpy as np

import shadergrad as sg
from benchmarks import models, peers
from benchmarks.measuring import is_full_size, missing, raise_clocks, sized
from tests.support import assert_close, counting

WORK = "MiniLM, each length from 3 to 512 in random order"


def _milliseconds(run, ids):
    start = time.perf_counter()
    run(ids)
    return (time.perf_counter() - start) * 1e3


def _time_lengths(report, contender, run):
    """The first length also starts the device and uploads the weights, so it is checked and not timed."""
    import torch

    rng = np.random.default_rng(0)
    first, *others = (rng.integers(1, 30000, (1, n)) for n in rng.permutation(np.arange(3, sized(513, 9))))
    assert_close(run(first), models.module_of("MiniLM")(torch.tensor(first)), 1e-3)
    if is_full_size():
        raise_clocks()
    times = [[_milliseconds(run, ids) for _ in range(4)] for ids in others]
    new = [each[0] for each in times]
    report(
        WORK, f"{contender}, repeated, median", statistics.median(statistics.median(each[1:]) for each in times), "ms"
    )
    report(WORK, f"{contender}, new, median", statistics.median(new), "ms")
    report(WORK, f"{contender}, new, 90th percentile", np.percentile(new, 90), "ms")
    report(WORK, f"{contender}, new, mean", statistics.mean(new), "ms")
    report(WORK, f"{contender}, new, slowest", max(new), "ms")


def test_ours(report, compute_backend):
    model = sg.onnx.load(models.onnx_file("MiniLM"))
    with counting() as change:
        _time_lengths(report, compute_backend, lambda ids: model.run({"x": ids})["y"].numpy())
    report(WORK, compute_backend, change.traces, "traces")


def test_onnx_runtime(report):
    """Without graph capture, which needs fixed shapes."""
    try:
        session = peers.onnx_runtime_session(models.onnx_file("MiniLM"))
    except peers.Missing:
        missing(report, WORK, "ONNX Runtime WebGPU")
    _time_lengths(report, "ONNX Runtime WebGPU", lambda ids: session.run(None, {"x": ids})[0])
