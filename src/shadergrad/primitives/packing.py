"""How a packed matrix lies in its one vector of 32-bit words. Checkpoints and pickles hold those words as they are.

The vector is a series of sections, each of which starts at a multiple of 16 bytes and holds all rows in turn:

- One for each *plane*: a part of every code's bits, lowest first. A row is padded to whole chunks of 32 codes.
- One for each *field*: a number for every so many codes of a row.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from shadergrad.core.dtypes import HostArray, as_dtype, float32
from shadergrad.core.spec import ceil_div, round_up

VERSION = 1
CHUNK = 32
HUGE_SCALE = 1e30  # kernels may multiply a smaller one by more than a code, and take the excess off again
PLANES = {2: (2,), 3: (2, 1), 4: (4,), 5: (4, 1), 6: (4, 2), 8: (8,)}


class Field(NamedTuple):
    """value = (code - zero_points) * scales * scale_steps + offsets * offset_steps, of the fields that there are."""

    name: str
    type_name: str
    span: int  # the codes that share one number


class Format(NamedTuple):
    bits: int
    fields: tuple[Field, ...]
    zero_point: int = 0  # of all codes
    has_levels: bool = False  # a last section has a float32 for each code, which takes the code's place
    has_huge_scales: bool = False  # above HUGE_SCALE, or not numbers

    @property
    def planes(self) -> tuple[int, ...]:
        return PLANES[self.bits]

    @property
    def group_size(self) -> int:
        return min(field.span for field in self.fields)

    @property
    def lift(self) -> int:
        """What kernels may add to each code and to its zero point, without rounding either."""
        are_whole = all("int" in field.type_name for field in self.fields if field.name == "zero_points")
        return 1 << self.bits if are_whole and not self.has_levels else 0

    def has(self, name: str) -> bool:
        return any(field.name == name for field in self.fields)


class Packing(NamedTuple):
    format: Format
    rows: int
    columns: int

    @property
    def padded_columns(self) -> int:
        return round_up(self.columns, CHUNK)

    def __str__(self) -> str:
        """All that decides how the words are read."""
        bits, fields, zero_point, has_levels, has_huge_scales = self.format
        parts = [f"v{VERSION}", f"{self.rows}x{self.columns}", f"{bits}bits", f"zero{zero_point}"]
        parts += [f"{name}:{kind}:{span}" for name, kind, span in fields]
        return "-".join(parts + ["levels"] * has_levels + ["huge"] * has_huge_scales)


class Section(NamedTuple):
    start: int  # in words
    dtype: np.dtype[np.generic]
    shape: tuple[int, int]

    @property
    def stop(self) -> int:
        return self.start + round_up(self.shape[0] * self.shape[1] * self.dtype.itemsize, 16) // 4

    def view(self, words: HostArray) -> HostArray:
        return words[self.start : self.stop].view(self.dtype)[: self.shape[0] * self.shape[1]].reshape(self.shape)


@cache
def sections(packing: Packing) -> Mapping[str, Section]:
    form, rows, columns = packing
    kinds = {f"plane{n}": ("uint8", (rows, packing.padded_columns * bits // 8)) for n, bits in enumerate(form.planes)}
    kinds |= {name: (type_name, (rows, ceil_div(columns, span))) for name, type_name, span in form.fields}
    if form.has_levels:
        kinds["levels"] = ("float32", (1, 1 << form.bits))
    found, start = {}, 0
    for name, (type_name, shape) in kinds.items():
        found[name] = Section(start, as_dtype(type_name), shape)
        start = found[name].stop
    return found


def word_count(packing: Packing) -> int:
    return max(section.stop for section in sections(packing).values())


def row_blocks(rows: int, columns: int) -> list[slice]:
    """Rows to work on together, so that temporary arrays stay in the processor's cache."""
    step = max(1, (1 << 18) // max(columns, 1))
    return [slice(start, start + step) for start in range(0, rows, step)]


def pack(packing: Packing, codes: HostArray, fields: Mapping[str, HostArray]) -> HostArray:
    words, layout = np.zeros(word_count(packing), np.uint32), sections(packing)
    for name, values in fields.items():
        layout[name].view(words)[...] = values
    for rows in row_blocks(*codes.shape):
        rest = np.pad(codes[rows], ((0, 0), (0, -packing.columns % CHUNK)))
        for number, bits in enumerate(packing.format.planes):
            own, plane = rest & ((1 << bits) - 1), layout[f"plane{number}"].view(words)[rows]
            for place in range(8 // bits):
                plane |= own[:, place :: 8 // bits] << place * bits
            rest = rest >> bits
    return words


def _codes(packing: Packing, words: HostArray, rows: HostArray | slice) -> HostArray:
    codes, lower_bits = None, 0
    for number, bits in enumerate(packing.format.planes):
        plane = sections(packing)[f"plane{number}"].view(words)[rows]
        own: HostArray = np.empty((len(plane), packing.padded_columns), np.uint8)
        for place in range(8 // bits):
            own[:, place :: 8 // bits] = (plane >> place * bits) & ((1 << bits) - 1)
        codes, lower_bits = own if codes is None else codes | own << lower_bits, lower_bits + bits
    assert codes is not None
    return codes[:, : packing.columns]


def unpack(packing: Packing, words: HostArray, rows: HostArray | slice) -> HostArray:
    """These rows, in float32."""
    form, layout, codes = packing.format, sections(packing), _codes(packing, words, rows)

    def spread(*names: str) -> HostArray:
        """The product of these fields, for each code."""
        product, groups = np.ones((), float32), ceil_div(packing.columns, form.group_size)
        for field in (field for field in form.fields if field.name in names):
            values = layout[field.name].view(words)[rows].astype(float32)
            product = product * values.repeat(field.span // form.group_size, 1)[:, :groups]
        return product.repeat(form.group_size, 1)[:, : packing.columns]

    values: HostArray = layout["levels"].view(words)[0][codes] if form.has_levels else codes.astype(float32)
    values -= spread("zero_points") if form.has("zero_points") else form.zero_point
    values *= spread("scales", "scale_steps")
    if form.has("offsets"):
        values += spread("offsets", "offset_steps")
    return values
