"""GGUF's block formats as packed weights, with every value unchanged.

Each function takes the bytes (rows, blocks, block size), and gives the arguments of `PackedWeight`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import shadergrad as sg

_Bytes = NDArray[np.uint8]
_Arguments = dict[str, Any]


def _by_row(array: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(array).reshape(len(array), -1)


def _half(blocks: _Bytes, start: int) -> NDArray[np.float16]:
    return _by_row(blocks[..., start : start + 2]).view(np.float16)


def _fields(data: _Bytes, bits: int, run: int) -> _Bytes:
    """Of each `run` bytes, first the lowest `bits` of all, then the next of all, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    return _by_row(data.reshape(*data.shape[:2], -1, 1, run) >> shifts & (2**bits - 1))


def _five_bits(data: _Bytes) -> _Bytes:
    """Four bytes of fifth bits, and sixteen of the rest."""
    fifth: _Bytes = _by_row(np.unpackbits(data[..., :4], axis=-1, bitorder="little"))
    return fifth << np.uint8(4) | _fields(data[..., 4:], 4, 16)


def _q4_0(blocks: _Bytes) -> _Arguments:
    return {"codes": _fields(blocks[..., 2:], 4, 16), "scales": _half(blocks, 0), "bits": 4, "zero_points": 8}


def _q4_1(blocks: _Bytes) -> _Arguments:
    return {
        "codes": _fields(blocks[..., 4:], 4, 16),
        "scales": _half(blocks, 0),
        "offsets": _half(blocks, 2),
        "bits": 4,
    }


def _q5_0(blocks: _Bytes) -> _Arguments:
    return {"codes": _five_bits(blocks[..., 2:]), "scales": _half(blocks, 0), "bits": 5, "zero_points": 16}


def _q5_1(blocks: _Bytes) -> _Arguments:
    return {"codes": _five_bits(blocks[..., 4:]), "scales": _half(blocks, 0), "offsets": _half(blocks, 2), "bits": 5}


def _q8_0(blocks: _Bytes) -> _Arguments:
    return {"codes": _by_row(blocks[..., 2:] ^ 128), "scales": _half(blocks, 0), "bits": 8, "zero_points": 128}


def _k_scales(blocks: _Bytes) -> _Arguments:
    """Eight scales and eight minima of six bits in twelve bytes. The last four of each are split over two bytes."""
    scales, minima, low_bits = blocks[..., 4:8], blocks[..., 8:12], blocks[..., 12:16]
    scales = np.concatenate([scales & 63, scales >> 6 << 4 | low_bits & 15], axis=-1)
    minima = np.concatenate([minima & 63, minima >> 6 << 4 | low_bits >> 4], axis=-1)
    return {"scales": (_by_row(scales), _half(blocks, 0)), "offsets": (_by_row(minima), -_half(blocks, 2))}


def _q4_k(blocks: _Bytes) -> _Arguments:
    return {"codes": _fields(blocks[..., 16:], 4, 32), "bits": 4, **_k_scales(blocks)}


def _q5_k(blocks: _Bytes) -> _Arguments:
    codes = _fields(blocks[..., 16:48], 1, 32) << 4 | _fields(blocks[..., 48:], 4, 32)
    return {"codes": codes, "bits": 5, **_k_scales(blocks)}


def _q6_k(blocks: _Bytes) -> _Arguments:
    codes = _fields(blocks[..., 128:192], 2, 32) << 4 | _fields(blocks[..., :128], 4, 64)
    scales = (_by_row(blocks[..., 192:208]).view(np.int8), _half(blocks, 208))
    return {"codes": codes, "scales": scales, "bits": 6, "zero_points": 32, "group_size": 16}


FORMATS: dict[str, Callable[[_Bytes], _Arguments]] = {
    "Q8_0": _q8_0, "Q4_0": _q4_0, "Q4_1": _q4_1, "Q5_0": _q5_0, "Q5_1": _q5_1,
    "Q4_K": _q4_k, "Q5_K": _q5_k, "Q6_K": _q6_k,
}  # fmt: skip


def packed(name: str, blocks: _Bytes, dtype: Any) -> sg.nn.PackedWeight:
    return sg.nn.PackedWeight(**{"group_size": 32, **FORMATS[name](blocks)}, dtype=dtype)
