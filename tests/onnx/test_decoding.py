"""Language models, token by token, with the cache fed back."""

import functools
import gc
from itertools import islice

import numpy as np
import pytest

import shadergrad as sg
from tests.onnx.building import floats, runtime
from tests.onnx.decoders import TINY, decode, decoder, with_four_bits
from tests.onnx.speech import greedy_logits, ours
from tests.support import assert_close, counting

PROMPT, TOKENS = [5, 17, 3], range(20, 32)


def by_name(model):
    run, names = runtime(model), [output.name for output in model.graph.output]
    return lambda feeds: dict(zip(names, run(feeds), strict=True))


@pytest.mark.costly
@pytest.mark.parametrize(
    ("bits", "dtype", "tolerance"),
    [
        (4, np.float32, 1e-5),
        pytest.param(None, np.float32, 1e-5, marks=pytest.mark.slow),
        pytest.param(4, np.float16, 1e-2, marks=pytest.mark.slow),
    ],
)
def test_a_new_length_needs_no_trace_and_the_cache_stays_on_the_device(backend, bits, dtype, tolerance):
    proto = decoder(TINY, bits, dtype)
    expected = list(decode(by_name(proto), TINY, PROMPT, TOKENS, dtype))
    steps = decode(sg.onnx.load(proto).run, TINY, PROMPT, TOKENS, dtype)
    actual = [next(steps), next(steps)]
    with counting() as change:
        actual += steps
    assert_close(np.stack(actual), np.stack(expected), tolerance)
    assert change.traces == 0
    if backend != "cpu":
        assert change.downloads == len(TOKENS) - 1 and change.uploads == 2 * change.downloads


@functools.cache
def exported():
    from tests.onnx import exports

    return exports.llama(exports.random_llama(TINY), TINY)


@pytest.mark.slow
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_decoder_that_pytorch_exported(backend, is_packed):
    proto = with_four_bits(exported()) if is_packed else exported()
    expected = list(decode(by_name(proto), TINY, PROMPT, TOKENS, with_positions=True))
    steps = decode(sg.onnx.load(proto).run, TINY, PROMPT, TOKENS, with_positions=True)
    actual = [next(steps), next(steps)]
    with counting() as change:
        actual += steps
    assert_close(np.stack(actual), np.stack(expected))
    assert change.traces == 0


@functools.cache
def exported_whisper():
    from tests.onnx import exports

    shape = TINY._replace(layers=1, key_heads=TINY.heads)
    return *exports.whisper(exports.random_whisper(shape, 8, 24), shape), shape, floats(1, 8, 24), PROMPT


@pytest.mark.slow
def test_a_decoder_that_attends_to_an_encoder(backend):
    expected, steps = (greedy_logits(prepare, *exported_whisper()) for prepare in (runtime, ours))
    actual = list(islice(steps, 2))
    with counting() as change:
        actual += islice(steps, 6)
    assert_close(np.stack(actual), np.stack(list(islice(expected, 8))))
    assert change.traces == 0


@pytest.mark.gpu
@pytest.mark.slow
def test_packed_weights_and_a_tied_table_take_what_they_do_in_the_file(gpu_backend):
    shape = TINY._replace(layers=1, vocabulary=8192)
    proto = decoder(shape, 4)
    model = sg.onnx.load(proto)
    gc.collect()
    with counting() as change:
        list(decode(model.run, shape, PROMPT, [1]))
        gc.collect()
    assert change.bytes_in_use < 1.15 * proto.ByteSize()
