"""Whole networks beside the peers: a host array in, a host array out, in float32."""

import time
import timeit

import pytest

import shadergrad as sg
from benchmarks import models, peers
from benchmarks.measuring import missing
from tests.support import GPU_BACKENDS, counting, relative_error, using

CLASSIFIERS = [(name, batch) for name in ("MobileNetV2", "ResNet-50") for batch in (1, 32)]
WORKS = [*CLASSIFIERS, ("MiniLM", 1), ("MiniLM", 32), ("U-Net", 1), ("ViT-B16", 1)]
# Deep networks with random weights magnify rounding, for the peers as for us.
TOLERANCE = 1e-3
HALF_TOLERANCE = 0.1


def runner(name, batch, **settings):
    model, x = sg.onnx.load(models.network(name, batch).path, **settings), models.sample(name, batch)
    return lambda: model.run({"x": x})["y"].numpy()


@pytest.mark.parametrize(("name", "batch"), WORKS)
@pytest.mark.parametrize("backend", ["webgpu", *GPU_BACKENDS[:0:-1]])
def test_ours(bench, backend, name, batch):
    with using(backend):
        bench(
            f"{name}, batch {batch}",
            backend,
            runner(name, batch),
            expected=models.expected(name, batch),
            tolerance=TOLERANCE,
        )


def fastest(settings):
    def best_time(run):
        for _ in range(2):
            run()
        return min(timeit.repeat(run, number=1, repeat=5))

    return min(settings, key=lambda setting: best_time(setting[1]))


@pytest.mark.parametrize(("name", "batch"), WORKS)
@pytest.mark.parametrize("peer", peers.PEERS)
def test_peer(bench, report, peer, name, batch):
    if peer != "ONNX Runtime WebGPU" and name in ("MiniLM", "ViT-B16", "U-Net") and peer != "PyTorch eager":
        pytest.skip("compared on the classifiers only")
    work = f"{name}, batch {batch}"
    try:
        setting, run = fastest(peers.PEERS[peer](models.network(name, batch), models.sample(name, batch)))
    except peers.Missing:
        missing(report, work, peer)
    contender = f"{peer} ({setting})" if setting else peer
    bench(work, contender, run, expected=models.expected(name, batch), tolerance=TOLERANCE, wait=time.perf_counter)


@pytest.mark.parametrize(("name", "batch"), WORKS)
def test_float16(bench, report, name, batch):
    work, expected = f"float16 storage: {name}, batch {batch}", models.expected(name, batch)
    with using("webgpu"):
        run = runner(name, batch, precision="float16")
        bench(work, "webgpu", run, expected=expected, tolerance=HALF_TOLERANCE)
        report(work, "relative error", relative_error(run(), expected), "")


def test_peak_memory(report):
    name, batch = "ResNet-50", 32
    weights = sum(parameter.nbytes for parameter in models.module_of(name).parameters())
    x = models.sample(name, batch)
    largest_activation = batch * 256 * (x.shape[2] // 4) * (x.shape[3] // 4) * 4
    with using("webgpu"):
        sg.empty_cache()
        with counting() as change:
            run = runner(name, batch)
            for _ in range(3):
                assert relative_error(run(), models.expected(name, batch)) < TOLERANCE
    work = f"peak device memory, {name}, batch {batch}"
    report(work, "weights and 3 of the largest activation", (weights + 3 * largest_activation) / 1e6, "MB")
    report(work, "webgpu, pool included", change.peak_bytes / 1e6, "MB")
