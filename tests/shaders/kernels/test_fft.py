"""Fourier transforms on every backend, against NumPy in double precision."""

import numpy as np
import pytest
import torch

import shadergrad as sg
from tests.support import assert_close, assert_same, counting, kernels_run, run_on

pytestmark = pytest.mark.gpu
TOLERANCE = 1e-6
# One stage, several, odd radices, a pass for a middling prime, a convolution for a large one, and several passes.
LENGTHS = [1, 2, 8, 64, 105, 400, 2 * 11 * 13, 61, 67, 2 * 127, 2048, 4096, 3**7, 6000]


def signal(*shape, is_complex=True):
    real, imag = np.random.default_rng(shape).standard_normal((2, *shape), np.float32)
    return real + 1j * imag if is_complex else real


def check(name, shape, **settings):
    x = signal(*shape, is_complex=not name.startswith(("rfft", "ihfft")))
    result = getattr(sg.fft, name)(x, **settings)
    assert result.dtype == (sg.float32 if name.startswith(("irfft", "hfft")) else sg.complex64)
    assert_close(result, getattr(np.fft, name)(x.astype(np.result_type(x, float)), **settings), TOLERANCE)


@pytest.mark.costly
@pytest.mark.parametrize("name", [pytest.param("fft", marks=pytest.mark.slow), "rfft", "irfft"])
def test_lengths_along_each_axis(backend, name):
    for length in LENGTHS:
        check(name, (3, length), n=length)
        check(name, (2, length, 3), n=length, axis=1, norm="ortho")


@pytest.mark.slow
def test_every_power_of_two(compute_backend):
    for bits in range(4, 12):
        check("ifft", (3, 1 << bits))
        check("rfft", (3, 2 << bits))
        check("fft", (1 << bits, 9), axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("fast_kernels", [True, False])
def test_every_short_length_and_many_lines(gpu_backend, fast_kernels):
    with sg.options(fast_kernels=fast_kernels):
        for name in ("ifft", "rfft", "irfft"):
            for length in range(1, 70):
                check(name, (5, length), n=length)
            for shape, axis in [((700, 6), 1), ((37, 256), 1), ((2, 600, 41), 1), ((2 * 10**5,), 0), ((1 << 17,), 0)]:
                check(name, shape, axis=axis)


def test_several_axes(backend):
    for name in ("fft2", "ifft2", "rfft2", "irfft2"):
        check(name, (2, 12, 10), norm="forward")
    check("rfftn", (6, 5, 8), s=(4, 9), axes=(2, 0))
    check("irfftn", (6, 5, 8), s=(4, 3, 9), axes=(2, 0, 1))
    check("hfft", (9,))
    check("ihfft", (9,))


def test_the_inverse_ignores_what_a_real_signal_cannot_have(backend):
    spectrum = np.complex64([6 + 5j, 1 + 2j, 3 + 4j])
    np.testing.assert_allclose(sg.fft.irfft(spectrum, 5), [2.8, -1.3485, 2.2987, 0.1958, 2.0541], atol=1e-4)
    assert_close(sg.fft.irfft(spectrum, 4), [2.75, -0.25, 1.75, 1.75], TOLERANCE)


def test_an_impulse_of_a_large_prime_length(backend):
    x = np.zeros(65537, np.complex64)
    x[12345] = 1
    assert_close(sg.fft.fft(x), np.fft.fft(x.astype(complex)), 1e-5)


def test_real_frequencies_have_an_imaginary_part_of_plus_zero(gpu_backend):
    for length in (16, 20, 22, 134, 6000):
        x = signal(9, length, is_complex=False)
        assert_same(sg.fft.rfft(x).imag[:, [0, -1]].numpy().view(np.int32), np.zeros((9, 2), np.int32))


def test_a_line_of_nan_spoils_no_other(backend):
    x = signal(3, 64, is_complex=False)
    x[1] = np.nan
    assert_close(sg.fft.rfft(x)[::2], np.fft.rfft(x[::2]), TOLERANCE)


@pytest.mark.slow
def test_a_filter_is_part_of_the_last_pass(gpu_backend):
    x, gains = signal(4, 64, is_complex=False), signal(33)
    result, names = kernels_run(sg.jit(lambda x, gains: sg.fft.irfft(sg.fft.rfft(x) * gains) + x), x, gains)
    assert_close(result, np.fft.irfft(np.fft.rfft(x) * gains) + x, TOLERANCE)
    assert names == (["fft_pass"] * 4 if gpu_backend == "opengl-fragment" else ["fft_registers"] * 2)
    assert_close(sg.jit(lambda z: sg.fft.irfft(z).astype(sg.float16))(gains), np.fft.irfft(gains), 1e-3)


def test_new_sizes_need_no_new_program_or_trace(gpu_backend):
    transform = sg.jit(sg.fft.fft, dynamic=True)
    transform(sg.asarray(signal(5, 48))).numpy()
    with counting() as counts:
        for shape in [(7, 48), (300, 48), (3, 100)]:
            assert_close(transform(sg.asarray(signal(*shape))), np.fft.fft(signal(*shape)), TOLERANCE)
    assert counts.programs_compiled == 0
    assert counts.traces <= 1


@pytest.mark.parametrize("length", [6, 7])
def test_gradients(backend, length):
    def loss(xp, x):
        spectrum = xp.fft.rfft2(x)
        return (xp.fft.irfft2(spectrum * spectrum, x.shape) ** 2).sum() + xp.fft.ifft(x).imag[0, 1]

    x = signal(3, length, is_complex=False)
    theirs = torch.tensor(np.float64(x), requires_grad=True)
    loss(torch, theirs).backward()
    assert_close(sg.jit(sg.grad(lambda x: loss(sg, x)))(x), theirs.grad)


@pytest.mark.slow
@pytest.mark.parametrize("backend_name", ["webgpu", "vulkan"])
def test_at_the_least_limits(backend_name):
    code = """
        from tests.shaders.kernels.test_fft import LENGTHS, check
        for length in LENGTHS:
            for name in ("rfft", "irfft"):
                check(name, (3, length), n=length)
    """
    run_on(backend_name, code, SHADERGRAD_PORTABLE_LIMITS="1")
