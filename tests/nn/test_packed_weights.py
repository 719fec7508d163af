"""Packed weights as users meet them: making, storing and training over them."""

import copy
import pickle

import numpy as np
import pytest

import shadergrad as sg
from tests.shaders.kernels.packed_formats import FORMATS, random_packed
from tests.support import assert_close, assert_same, counting

nn = sg.nn


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", [name if "e-b" in name else pytest.param(name, marks=pytest.mark.slow) for name in FORMATS]
)
def test_values_are_exact(backend, name):
    packed, values = random_packed(name, 5, 200)
    assert_same(packed.dequantize(), values)


def test_an_embedding(backend):
    packed, values = random_packed("five-bits", 9, 64)
    ids = np.int32([[8, 0], [-2, 0]])
    assert_same(nn.embedding(ids, packed), values[ids])
    assert nn.embedding([], packed).shape == (0, 64)
    with pytest.raises(IndexError, match="9"):
        nn.embedding([9], packed)


@pytest.mark.gpu
def test_every_float16_scale_is_read(backend):
    scales = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(-1, 32)
    packed = nn.PackedWeight(np.ones(scales.shape, np.uint8), scales, bits=2, group_size=1)
    assert_same(packed.dequantize(), scales.astype(np.float32))


@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
@pytest.mark.parametrize(("columns", "group_size"), [(96, 32), (70, 16), (10, 1000)])
@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_quantize_is_within_half_a_step(bits, columns, group_size, size):
    w = normal(6, columns) * np.float32(size)
    w[0], w[1] = 0, w[1, 0]
    with sg.options(device="cpu"):
        error = np.abs(nn.quantize(w, bits, group_size).dequantize().numpy() - w)
    assert not error[0].any()
    for start in range(0, columns, group_size):
        group = w[:, start : start + group_size]
        reach = np.ptp(group, axis=1) + np.abs(group).max(1) / 128  # the offset is rounded outwards
        assert (error[:, start : start + group_size].max(1) <= 0.51 * reach / (2**bits - 1)).all()


def test_it_is_small_on_the_device(gpu_backend):
    packed, x = nn.quantize(normal(512, 512), bits=4), sg.asarray(normal(1, 512))
    assert (packed.shape, packed.nbytes) == ((512, 512), 512 * 512 * 5 // 8)
    with counting() as change:
        apply = sg.jit(lambda x: nn.linear(x, packed))
        apply(x)
    assert change.bytes_in_use < 1.3 * packed.nbytes


class Adapted(nn.Module):
    def __init__(self, base):
        self.base, self.down, self.up = base, sg.asarray(normal(4, 32) / 4), sg.zeros((8, 4))

    def __call__(self, x):
        return nn.linear(x, self.base) + nn.linear(nn.linear(x, self.down), self.up)


@pytest.mark.slow
def test_an_adapter_trains_over_them(backend):
    second, x = nn.quantize(normal(8, 8) / 3 + np.eye(8, dtype=np.float32), 8), sg.asarray(normal(16, 32))
    model = Adapted(nn.quantize(normal(8, 32) / 6))
    values, optimizer = model.base.dequantize().numpy(), sg.optim.Adam(model, 0.05)
    target = (x.numpy() @ (values + normal(8, 1) @ normal(1, 32) / 8).T) @ second.dequantize().numpy().T
    assert set(model.parameters()) == {"down", "up"}

    @sg.jit
    def step():
        loss, gradients = sg.value_and_grad(lambda model: nn.mse_loss(nn.linear(model(x), second), target))(model)
        optimizer.update(model, gradients)
        return loss

    losses = [step().item() for _ in range(40)]
    assert losses[-1] < 0.1 * losses[0]
    assert_same(model.base.dequantize(), values)


def test_autocast_keeps_the_types(backend):
    (packed, values), x = random_packed("symmetric", 8, 32), normal(3, 32)
    with sg.options(autocast="bfloat16"):
        y = nn.linear(x, packed)
    assert y.dtype == sg.float32
    assert_close(y, x.astype(sg.bfloat16).astype(np.float32) @ values.T)


def test_storing(backend, tmp_path):
    (packed, values), (other, _) = random_packed("five-bits", 9, 64), random_packed("five-bits", 9, 64, seed=1)
    apply = sg.jit(lambda ids: nn.embedding(ids, other))
    apply(sg.arange(9))
    sg.save(tmp_path / "w", {"layer": packed})
    sg.load(tmp_path / "w", into={"layer": other})
    assert_same(apply(sg.arange(9)), values)
    for twin in (pickle.loads(pickle.dumps(packed)), copy.deepcopy(packed), packed.to_device("cpu")):
        assert_same(twin.dequantize(), values)


def test_the_stored_form_is_fixed(tmp_path):
    codes = np.arange(32, dtype=np.uint8)[None]
    sg.save(tmp_path / "w", nn.PackedWeight(codes, np.float16([[1]]), bits=5, group_size=32, zero_points=16))
    ((name, words),) = sg.load(tmp_path / "w").items()
    assert name == "v1-1x32-5bits-zero16-scales:float16:32"
    assert words.tolist() == [*[0x76543210, 0xFEDCBA98] * 2, 0xFFFF0000, 0, 0, 0, 0x3C00, 0, 0, 0]


def test_a_checkpoint_of_another_packing_is_refused(tmp_path):
    sg.save(tmp_path / "w", {"w": nn.quantize(normal(32, 64))})
    with pytest.raises(ValueError, match=r"lacks.*64x32"):
        sg.load(tmp_path / "w", into={"w": nn.quantize(normal(64, 32))})


CODES, SCALES = np.zeros((2, 64), np.uint8), np.ones((2, 2), np.float32)


@pytest.mark.parametrize(
    "scales",
    [SCALES * [1, -1e31], SCALES * [np.nan, np.inf], (SCALES * 1e20, SCALES * 1e20)],
    ids=["1e31", "NaN", "pair"],
)
def test_huge_scales_stay_known_when_stored(tmp_path, scales):
    """Matrix hardware has to unpack them in another way."""
    usual = (SCALES, SCALES) if isinstance(scales, tuple) else SCALES
    huge, plain = (nn.PackedWeight(CODES, each, bits=4, group_size=32) for each in (scales, usual))
    sg.save(tmp_path / "w", {"w": pickle.loads(pickle.dumps(huge))})
    sg.load(tmp_path / "w", into={"w": huge})
    with pytest.raises(ValueError, match="huge"):
        sg.load(tmp_path / "w", into={"w": plain})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.quantize([[1.0, np.nan]]), "finite"),
        (lambda: nn.quantize([[1.0, -np.inf]]), "finite"),
        (lambda: nn.quantize([[1, 2]]), "floats"),
        (lambda: nn.quantize([1.0]), "shape"),
        (lambda: nn.quantize([[1.0]], bits=7), "bits"),
        (lambda: nn.quantize([[1.0]], group_size=0), "group_size"),
        (lambda: nn.PackedWeight(CODES + 16, SCALES, bits=4, group_size=32), "from 0 to 15"),
        (lambda: nn.PackedWeight(CODES, SCALES, bits=4, group_size=16), r"\(2, 4\)"),
        (lambda: nn.PackedWeight(CODES, (SCALES, np.ones((2, 3))), bits=4, group_size=32), "pair"),
        (lambda: nn.PackedWeight(CODES, SCALES, bits=4, group_size=32, zero_points=16), "zero point"),
        (lambda: nn.PackedWeight(CODES, SCALES, bits=4, group_size=32, levels=[0, 1]), "16 levels"),
        (lambda: nn.linear(sg.ones(3), nn.quantize(SCALES)), "don't match"),
        (lambda: sg.ones(2) @ nn.quantize(SCALES), "dequantize"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_rotary_pairs(backend):
    cos, sin = np.cos([1, 0.01]), np.sin([1, 0.01])
    assert_close(nn.rotary_embedding([1.0, 2, 3, 4, 5], cos, sin), [-1.984, 1.960, 2.462, 4.020, 5], 2e-4)
    assert_close(nn.rotary_embedding([1.0, 2, 3, 4], cos, sin, interleaved=True), [-1.143, 1.922, 2.960, 4.030], 2e-4)
    with pytest.raises(ValueError, match="don't fit"):
        nn.rotary_embedding([1.0, 2, 3], cos, sin)
