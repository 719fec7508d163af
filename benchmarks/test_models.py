"""Whole networks beside the peers: a host array in, a host array out, in float32 and in float16."""

import time
import timeit

import pytest

import shadergrad as sg
from benchmarks import models, peers
from benchmarks.measuring import is_full_size, missing, raise_clocks, sized
from tests.support import GPU_BACKENDS, counting, relative_error, using

CLASSIFIERS = [(name, batch) for name in ("MobileNetV2", "ResNet-50") for batch in (1, 32)]
WORKS = [*CLASSIFIERS, ("MiniLM", 1), ("MiniLM", 32), ("U-Net", 1), ("ViT-B16", 1)]
# Deep networks with random weights magnify rounding, for the peers as for us.
TOLERANCE = 1e-3
HALF_TOLERANCE = 0.1


def runner(name, batch, **settings):
    model, x = sg.onnx.load(models.onnx_file(name, batch), **settings), models.sample(name, batch)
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
    settings = list(settings)
    if len(settings) == 1:
        return settings[0]
    for _, run in settings * 2:  # all compile first, because the GPU's clocks sink meanwhile
        run()
    if is_full_size():
        raise_clocks()
    return min(settings, key=lambda setting: min(timeit.repeat(setting[1], number=1, repeat=5)))


PEERS = {
    "ONNX Runtime WebGPU": lambda name, x: peers.onnx_runtime(models.onnx_file(name, len(x)), x),
    "ncnn Vulkan": lambda name, x: peers.ncnn_vulkan(lambda: models.ncnn_files(name), x),
    "PyTorch eager": lambda name, x: peers.pytorch_eager(models.module_of(name), x),
    "PyTorch CUDA graph": lambda name, x: peers.pytorch_cuda_graph(models.module_of(name), x),
}
_ON_EVERY_NETWORK = ("ONNX Runtime WebGPU", "PyTorch eager")


@pytest.mark.parametrize(
    ("peer", "name", "batch"),
    [(peer, *work) for peer in PEERS for work in (WORKS if peer in _ON_EVERY_NETWORK else CLASSIFIERS)],
)
def test_peer(bench, report, peer, name, batch):
    work = f"{name}, batch {batch}"
    try:
        setting, run = fastest(PEERS[peer](name, models.sample(name, batch)))
    except peers.Missing:
        missing(report, work, peer)
    contender = f"{peer} ({setting})" if setting else peer
    bench(work, contender, run, expected=models.expected(name, batch), tolerance=TOLERANCE, wait=time.perf_counter)


@pytest.mark.parametrize(("name", "batch"), WORKS)
@pytest.mark.parametrize("backend", ["vulkan", "webgpu"])
def test_float16(bench, report, backend, name, batch):
    work, expected = f"float16: {name}, batch {batch}", models.expected(name, batch)
    with using(backend):
        run = runner(name, batch, precision="float16")
        bench(work, backend, run, expected=expected, tolerance=sized(1e-2, HALF_TOLERANCE))
        report(work, "its relative error", relative_error(run(), expected), "")


@pytest.mark.parametrize(("name", "batch"), [*CLASSIFIERS, ("ViT-B16", 1)])
def test_float16_peer(bench, report, name, batch):
    work, peer, expected = f"float16: {name}, batch {batch}", "PyTorch CUDA graph", models.expected(name, batch)
    try:
        setting, run = fastest(peers.pytorch_float16_cuda_graph(models.module_of(name), models.sample(name, batch)))
    except peers.Missing:
        missing(report, work, peer)
    bench(work, f"{peer} ({setting})", run, expected=expected, tolerance=HALF_TOLERANCE, wait=time.perf_counter)
    report(work, "its relative error", relative_error(run(), expected), "")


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


@pytest.mark.parametrize(("name", "batch"), WORKS)
def test_floors(report, name, batch):
    """The least that a run must compute and move. Divided by a device's rates, each gives a floor for its time."""
    work = f"least work, {name}, batch {batch}"
    module, x = models.module_of(name), models.sample(name, batch)
    report(work, "arithmetic", batch * models.flops_a_sample(name) / 1e9, "GFLOP")
    weights = sum(parameter.nbytes for key, parameter in module.named_parameters() if "word_embeddings" not in key)
    report(work, "weights, input and output", (weights + x.nbytes + models.expected(name, batch).nbytes) / 1e6, "MB")
