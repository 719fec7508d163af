"""A transform as launches: one axis after another, each in a few passes over (outer, length, inner)."""

import cmath
import itertools
import math
import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from shadergrad.core.dtypes import HostArray, complex64, encode, float32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import decided, fixed
from shadergrad.core.spec import Spec, around_axis, ceil_div, spec_of
from shadergrad.primitives.fft import FFT
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, group_size, has_bindings, is_compute, through_float32
from shadergrad.shaders.kernels.fourier import factors
from shadergrad.shaders.paging import power_of_two_below
from shadergrad.shaders.types import constant_uniforms

_HERE = Path(__file__).parent
_POINTS = 8  # of the tile, for each thread
_FEWEST_LINES = 8  # in a tile whose lines aren't contiguous: their neighbours then fill the memory's sectors
_BUTTERFLIES = tuple((n, tuple(cmath.exp(2j * math.pi * k / n) for k in range(n))) for n in (2, 3, 4, 5, 7, 8))


class _Reading(NamedTuple):
    """What a transform's first pass makes of its input."""

    is_half: bool = False  # of a real signal's spectrum
    conjugates: bool = False
    in_pairs: bool = False  # of real points, each as one complex point


class _Writing(NamedTuple):
    """What its last pass makes of the result."""

    output: Spec
    is_half: bool = False
    conjugates: bool = False
    scale: float = 1.0
    is_final: bool = False  # the call's output, which goes through its epilogue


def _launch(
    call: Call, template: str, inputs: dict[str, Tensor], length: int, reading: _Reading, writing: _Writing,
    sizes: dict[str, int], **settings: Any,
) -> Tensor:  # fmt: skip
    """A template that includes ends.wgsl."""
    _, stored, inner = inputs["x"].shape
    scales = writing.scale * (1 - 1j if writing.conjugates else 1 + 1j)  # of the real and the imaginary part
    sizes = {
        **{"length": length, "stored": stored, "kept": writing.output.shape[1], "inner": inner},
        **constant_uniforms("sign", encode(-1 if reading.conjugates else 1, float32), float32),
        **constant_uniforms("scales", encode(scales, complex64), complex64),
        **sizes,
    }
    output = None if writing.is_final else writing.output
    settings |= {"READS_HALF": reading.is_half, "WRITES_HALF": writing.is_half}
    return dispatch(call, _HERE / template, inputs, sizes, output=output, **settings)


def _constant(values: HostArray, like: Tensor) -> Tensor:
    return xp.asarray(values, dtype=complex64, device=like.device)


def _slots(threads: int) -> int:
    """A tile's points, with the gaps that tiles.wgsl leaves between them."""
    points = threads * _POINTS
    return points + points // 16 + points // 256


def _threads(call: Call) -> int:
    threads = group_size(call)
    while _slots(threads) * complex64.itemsize > call.target.limits.shared_bytes:
        threads //= 2
    return threads


def _pass(call: Call, x: Tensor, length: int, done: int, radix: int, reading: _Reading, writing: _Writing) -> Tensor:
    """Joins `radix` transforms of `done` points each."""
    (outer, _, inner), points = x.shape, length // 2 if reading.in_pairs else length
    sizes = {"radix": radix, "done": done, "span": done * radix, "gap": points // radix}
    sizes |= constant_uniforms("angle", encode(math.pi / (2 * done * radix), float32), float32)
    stages = factors.radices(radix)
    if not _has_tiles(call) or radix <= _POINTS or stages[0] > _POINTS:
        return _launch(call, "fft_pass.wgsl", {"x": x}, length, reading, writing, sizes)
    threads, sizes["lines"] = _threads(call), outer * (points // radix) * inner
    tile_lines = power_of_two_below(threads * _POINTS // radix)
    reads_along, writes_along = bool(radix == points and inner == 1), bool(done == 1 and inner == 1)
    settings: dict[str, Any]
    if radix.bit_count() == 1:
        spans = itertools.accumulate(stages, operator.mul, initial=1)
        template, settings = "fft_registers.wgsl", {"READS_ALONG": reads_along, "WRITES_ALONG": writes_along}
        settings |= {"TEAM": radix // _POINTS, "STAGES": tuple(zip(spans, stages, strict=False))}
        settings["IN_PAIRS"] = reading.in_pairs
    else:
        template, settings = "fft_shared.wgsl", {"BUTTERFLIES": _BUTTERFLIES}
        sizes |= {"reads_along": int(reads_along), "writes_along": int(writes_along)}
        sizes["line_bits"] = tile_lines.bit_length() - 1
        sizes["stages"] = sum(stage << 4 * place for place, stage in enumerate(stages))
    table = factors.paired_table(radix) if reading.in_pairs else factors.stage_table(radix)
    return _launch(
        call, template, {"x": x, "table": _constant(table, x)}, length, reading, writing, sizes,
        unit="group", count=ceil_div(sizes["lines"], tile_lines), threads=threads, trusted=True,
        shared_bytes=_slots(threads) * complex64.itemsize, SLOTS=_slots(threads), **settings,
    )  # fmt: skip


def _has_tiles(call: Call) -> bool:
    return is_compute(call) and call.target.fast_kernels


@decided
def _tiled_radices(length: int, inner: int, capacity: int) -> tuple[int, ...]:
    large = [prime for prime in factors.radices(length) if prime > 8]
    rest = length // math.prod(large)
    is_one_pass = not large and rest * min(inner, _FEWEST_LINES) <= capacity
    return (*large, *factors.balanced(rest, capacity if is_one_pass else capacity // _FEWEST_LINES) * (rest > 1))


def _by_passes(call: Call, x: Tensor, length: int, reading: _Reading, writing: _Writing) -> Tensor:
    outer, _, inner = x.shape
    is_real_line = _has_tiles(call) and writing.is_half and length.bit_count() == 1 and inner == 1
    if is_real_line and _POINTS < length // 2 <= _threads(call) * _POINTS:
        return _pass(call, x, length, 1, length // 2, reading._replace(in_pairs=True), writing)
    radices = _tiled_radices(length, inner, _threads(call) * _POINTS) if _has_tiles(call) else factors.radices(length)
    done, between = 1, _Writing(spec_of((outer, length, inner), complex64))
    for radix in radices[:-1]:
        x = _pass(call, x, length, done, radix, reading, between)
        done, reading = done * radix, _Reading()
    return _pass(call, x, length, done, length // done, reading, writing)


def _by_convolution(call: Call, x: Tensor, length: int, reading: _Reading, writing: _Writing) -> Tensor:
    """Bluestein's transform, for a length with a large prime factor."""
    (outer, _, inner), padded = x.shape, factors.convolution_length(length)
    chirp, spectrum = _constant(factors.chirp(length), x), _constant(factors.chirp_spectrum(length), x)
    between = _Writing(spec_of((outer, padded, inner), complex64))
    x = _launch(call, "fft_chirp.wgsl", {"x": x, "chirp": chirp}, length, reading, between, {})
    x = _by_passes(call, x, padded, _Reading(), between) * spectrum.reshape(padded, 1)
    x = _by_passes(call, x, padded, _Reading(conjugates=True), between._replace(conjugates=True))
    return _launch(call, "fft_chirp.wgsl", {"x": x, "chirp": chirp}, length, _Reading(), writing, {})


class _Step(NamedTuple):
    """The transform along one axis."""

    source: tuple[int, int, int]
    length: int
    reading: _Reading
    writing: _Writing


def _steps(call: Call) -> Iterator[_Step]:
    name, axes, lengths, norm = call.attrs
    shape, is_inverse = list(call.inputs[0].shape), name.startswith("i")
    power = 0.5 if norm == "ortho" else int(is_inverse == (norm == "backward"))
    pairs = list(zip(axes, fixed(lengths), strict=True))
    for place, (axis, length) in enumerate(pairs if name == "irfftn" else pairs[::-1], 1):
        outer, _, inner = source = around_axis(tuple(shape), axis)
        shape[axis], is_final = call.output.shape[axis], place == len(pairs)
        output = spec_of((outer, shape[axis], inner), call.output.dtype if is_final else complex64)
        writing = _Writing(output, name == "rfftn" and axis == axes[-1], is_inverse, length**-power, is_final)
        yield _Step(source, length, _Reading(name == "irfftn" and is_final, is_inverse), writing)


def _has_room(call: Call) -> bool:
    """For what lies between the passes, which is complex and whole, and for a convolution up to three times as long."""
    for (outer, _, inner), length, _, _ in _steps(call):
        is_direct = factors.prime_factors(length) is not None
        longest = length if is_direct else factors.convolution_length(length)
        between, roots = spec_of((outer, longest, inner), complex64), spec_of((1 if is_direct else longest,), complex64)
        if not (call.target.limits.holds(between) and has_bindings(call, between, between, roots)):
            return False
    return True


def _transform(call: Call, x: Tensor) -> Tensor:
    for source, length, reading, writing in _steps(call):
        method = _by_convolution if factors.prime_factors(length) is None else _by_passes
        x = method(call, x.reshape(source), length, reading, writing)
    return x


@gpu_kernel(FFT, _has_room, complex64=True)
def transform(call: Call, x: Tensor) -> Tensor:
    return through_float32(call, lambda call: _transform(call, x))
