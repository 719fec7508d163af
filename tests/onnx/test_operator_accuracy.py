"""ONNX operators where a plain formula gives a plausible wrong number."""

import math

import numpy as np
import pytest

import shadergrad as sg
from tests.onnx.building import assert_like_runtime, floats, parsed, results, single
from tests.support import assert_close, assert_same

pytestmark = pytest.mark.gpu

ONES, ZEROS = np.ones(3, np.float32), np.zeros(3, np.float32)
NORMS = {
    "LayerNormalization": ((np.ones(35, np.float32),), {"epsilon": 1e-12}),
    "InstanceNormalization": ((ONES, ZEROS), {"epsilon": 1e-12}),
    "GroupNormalization": ((ONES, ZEROS), {"epsilon": 1e-12, "num_groups": 1}),
    "BatchNormalization": ((ONES, ZEROS, ZEROS, ONES), {"epsilon": 1e-12, "training_mode": 1, "outputs": 3}),
    "MeanVarianceNormalization": ((), {}),
}
DIVISIONS = {
    "root": "e = Add (v, eps) r = Sqrt (e) y = Div (d, r)",
    "power": "e = Add (v, eps) r = Pow (e, minus_half) y = Mul (d, r)",
    "epsilon outside": "r = Sqrt (v) e = Add (r, eps) y = Div (d, e)",
}


@pytest.mark.costly
@pytest.mark.parametrize("value", [10.1, 5000.3])
@pytest.mark.parametrize("name", NORMS)
def test_equal_values_normalise_to_zero(backend, name, value):
    parameters, attributes = NORMS[name]
    x = np.full((2, 3, 11, 35), value, np.float32)
    assert_same(results(*single(name, x, *parameters, **attributes))[0], 0 * x)


@pytest.mark.costly
@pytest.mark.parametrize("axes", [[-1], [1], [1, 2]], ids=str)
@pytest.mark.parametrize("division", DIVISIONS)
def test_equal_values_in_a_written_out_norm(backend, division, axes):
    text = f"""g (float[2, 384, 35] x) => (y) {{
        m = ReduceMean (x, axes) d = Sub (x, m) s = Mul (d, d) v = ReduceMean (s, axes) {DIVISIONS[division]}
    }}"""
    model = parsed(text, axes=axes, eps=np.float32(1e-12), minus_half=np.float32(-0.5))
    x = np.stack([np.full((384, 35), value, np.float32) for value in (10.1, 5000.3)])
    assert_same(results(model, {"x": x})[0], 0 * x)
    assert_like_runtime(model, {"x": floats(2, 384, 35)})


@pytest.mark.costly
@pytest.mark.parametrize("junk", [np.nan, np.inf])
@pytest.mark.parametrize("attributes", [{}, {"softcap": 5.0}, {"outputs": 4}], ids=str)
@pytest.mark.parametrize("limit", [(None, None, None, np.array([2])), (np.ones((1, 2), bool),)], ids=["length", "mask"])
def test_attention_ignores_junk_past_a_length(backend, limit, attributes, junk):
    q, k, v = (np.float32(rows).repeat(4).reshape(1, 1, -1, 4) for rows in ([1], [1, 1, junk], [2, 4, junk]))
    y = results(*single("Attention", q, k, v, *limit, opset=24, fed=4, **attributes))[0]
    assert_same(y, 3 * q)


@pytest.mark.parametrize(("name", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.slow
def test_recurrent_operators_ignore_junk_past_a_length(backend, name, gates):
    x, w, r = floats(3, 2, 2), floats(2, 2 * gates, 2), floats(2, 2 * gates, 2, seed=1)
    x[1:, 0] = np.nan
    source, feeds = single(name, x, w, r, None, np.int32([1, 3]), outputs=2, hidden_size=2, direction="bidirectional")
    model = assert_like_runtime(source, feeds)
    gradient = sg.jit(sg.grad(lambda x: model.run({"x0": x})["y1"].sum()))(x).numpy()
    assert np.isfinite(gradient).all() and not gradient[1:, 0].any() and gradient[0].all()


@pytest.mark.costly
@pytest.mark.parametrize(
    ("name", "dtype", "rows"),
    [
        ("ReduceL2", np.int32, [[30000, 40000], [2**24 + 1, 0], [0, 0], [-1, 1], [2 * 10**9] * 2, [-(10**9), 12345]]),
        ("ReduceL2", np.int64, [[3 * 10**9, 4 * 10**9], [-(10**11), 10**11 + 7]]),
        ("ReduceMean", np.int32, [[2 * 10**9] * 2, [-(2**31), -3], [-1, 2], [1, -4]]),
        ("ReduceMean", np.int64, [[9 * 10**18] * 2]),
        ("ReduceLogSum", np.int32, [[2 * 10**9] * 2]),
        ("ReduceLogSumExp", np.int32, [[2 * 10**9 + 1, -2 * 10**9, 0], [100] * 3, [-100] * 3]),
    ],
)
def test_integer_reductions_whose_steps_overflow(backend, name, dtype, rows):
    assert_like_runtime(*single(name, dtype(rows), np.array([1])))


def test_integer_norms_are_exact(backend):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((300, 3)) * 10 ** rng.uniform(0, 8.5, (300, 1))).astype(np.int32)
    (y,) = results(*single("ReduceL2", x, np.array([1]), keepdims=0))
    assert y.tolist() == [math.isqrt(sum(n * n for n in row)) for row in x.tolist()]


def test_integer_clip_keeps_every_digit(backend):
    x = np.int64([2**40 + 1, -(2**40), 2**24 + 1])
    assert_like_runtime(*single("Clip", x, np.int64(-(2**35) - 1), np.int64(2**62)))


@pytest.mark.parametrize("unit", [1e20, 1e-30])
def test_float_norms_whose_squares_leave_the_range(backend, unit):
    x = np.float32([[[3, 4]]]) * np.float32(unit)
    for name, attributes in (("ReduceL2", {}), ("GlobalLpPool", {}), ("LpPool", {"kernel_shape": [2]})):
        np.testing.assert_allclose(results(*single(name, x, **attributes))[0], 5 * unit, rtol=1e-5)
    assert_close(results(*single("LpNormalization", x))[0], [[[0.6, 0.8]]])
    (y,) = results(*single("RMSNormalization", x, ONES[:2], epsilon=0.0, opset=23))
    assert_close(y, np.array([[[0.6, 0.8]]]) * math.sqrt(2))


def test_logarithm_of_a_sum_that_overflows(backend):
    assert_close(results(*single("ReduceLogSum", np.float32([3e38, 3e38])))[0], [math.log(6e38)])


@pytest.mark.costly
@pytest.mark.parametrize(("parts", "inverse", "onesided"), [(1, 0, 0), (1, 0, 1), (2, 0, 0), (2, 1, 0), (2, 1, 1)])
def test_long_transforms_stay_on_the_device(backend, parts, inverse, onesided):
    x = floats(2, 1251 if inverse and onesided else 2500, parts)
    (y,) = results(*single("DFT", x, inverse=inverse, onesided=onesided))
    expected = getattr(np.fft, "i" * inverse + "r" * onesided + "fft")(x @ np.array([1, 1j][:parts]))
    assert_close(y @ np.array([1, 1j])[: y.shape[-1]], expected)


@pytest.mark.costly
@pytest.mark.parametrize("length", [16, 20, 64, 100, 134])
def test_phases_of_the_real_frequencies(backend, length):
    x = np.concatenate([floats(1, 200, 1), -abs(floats(1, 200, 1))], axis=1)
    (y,) = results(*single("STFT", x, np.array(5), None, np.array(length)))
    real, imag = y[0, :, [0, -1]].T
    assert (real < 0).any(0).all() and abs(imag).max() < 1e-10
    assert_close(np.arctan2(imag, real), np.pi * (real < 0))
    if length in (16, 64):
        assert not np.signbit(imag).any() and not imag.any()
    else:  # on the side that an exporter's `imag > 0` turns into pi
        assert_same(imag > 0, real < 0)


@pytest.mark.parametrize("length", [20, 100])
def test_a_steady_signal_has_a_phase_at_every_frequency(backend, length):
    x = np.repeat(np.float32([0.5, -3, 0]), length).reshape(1, -1, 1)
    (y,) = results(*single("STFT", x, np.array(length), None, np.array(length)))
    assert y[0, :2].any(-1).all() and not y[0, 2].any()
