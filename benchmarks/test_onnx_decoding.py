"""SmolLM2-135M's shape as an ONNX model, token by token: ids in, logits out, and the cache left on the device."""

import functools
import statistics
import time

import numpy as np
import pytest

import shadergrad as sg
from benchmarks import peers
from benchmarks.measuring import is_full_size, missing, raise_clocks, sized
from tests.onnx.building import runtime
from tests.onnx.decoders import SMOLLM2, TINY, decode, decoder, with_four_bits
from tests.support import assert_close, using

PROMPT = list(range(1, 17))


@functools.cache
def _exported(shape):
    from tests.onnx import exports

    return exports.llama(exports.random_llama(shape), shape)


# The model builder writes ONNX Runtime's own operators. PyTorch's exporter spells everything out.
FORMS = {
    "built, float32": decoder,
    "built, 4 bits": lambda shape: decoder(shape, 4),
    "exported, float32": _exported,
    "exported, 4 bits": lambda shape: with_four_bits(_exported(shape)),
}


def _steps(form, run, count):
    return decode(run, sized(SMOLLM2, TINY), PROMPT, [1] * count, with_positions=form.startswith("exported"))


@functools.cache
def _model(form):
    """Its bytes, and the logits of its first token from ONNX Runtime on the CPU."""
    proto = FORMS[form](sized(SMOLLM2, TINY))
    data, names = proto.SerializeToString(), [output.name for output in proto.graph.output]
    run = runtime(data, optimises=False)
    return data, list(_steps(form, lambda feeds: dict(zip(names, run(feeds), strict=True)), 1))[1]


def _time_tokens(report, form, contender, run):
    steps = _steps(form, run, sized(129, 6))
    next(steps)
    assert_close(next(steps), _model(form)[1], 1e-3)
    if is_full_size():
        raise_clocks(0.2)
    times = np.diff([time.perf_counter(), *(time.perf_counter() for _ in steps)]) * 1e3
    work = f"SmolLM2's shape in ONNX, {form}, each of 128 tokens after a prompt of 16"
    report(work, f"{contender}, median", statistics.median(times), "ms")
    report(work, f"{contender}, mean", statistics.mean(times), "ms")


@pytest.mark.parametrize("form", FORMS)
def test_onnx_runtime(report, form):
    """Without graph capture, which needs fixed shapes."""
    try:
        run = peers.onnx_runtime_with_cache(_model(form)[0])
    except peers.Missing:
        missing(report, f"SmolLM2's shape in ONNX, {form}", "ONNX Runtime WebGPU")
    _time_tokens(report, form, "ONNX Runtime WebGPU", run)


@pytest.mark.parametrize("backend", ["webgpu", "vulkan"])
@pytest.mark.parametrize("form", FORMS)
def test_ours(report, form, backend):
    with using(backend):
        _time_tokens(report, form, backend, sg.onnx.load(_model(form)[0]).run)
