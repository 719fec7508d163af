"""How a product is shared out among workgroups and their subgroups."""

import itertools
from functools import cache
from typing import NamedTuple

from shadergrad.core.runtime.backend import Limits, MatrixShape
from shadergrad.core.sizes import decided, greatest, least
from shadergrad.core.spec import round_up
from shadergrad.shaders.kernels.tuned.cooperative.hardware import MOST_SUMS, OCTET_BYTES
from shadergrad.shaders.kernels.tuned.gemm import Product, pads_much
from shadergrad.shaders.tuning import Knob, Tuning


class Split(NamedTuple):
    """A tile, counted in subgroups and in the device's matrices. All but `matrices_y` are powers of two."""

    subgroups_y: int
    subgroups_x: int
    subgroups_z: int  # along the depth
    matrices_y: int  # of one subgroup
    matrices_x: int
    steps: int  # that it takes along the depth, in one slice


class Tile(NamedTuple):
    split: Split
    shape: MatrixShape
    subgroup_size: int
    longest_run: int = 0  # where B is read by columns, and kept in shared memory as A is: the terms it gives at once
    sides: int = 1  # the matrices that it takes its columns from, which each give a tile of results

    @property
    def threads(self) -> int:
        return self.split.subgroups_y * self.split.subgroups_x * self.split.subgroups_z * self.subgroup_size

    @property
    def band(self) -> int:
        """The rows of one matrix from each subgroup."""
        return self.split.subgroups_y * self.shape.m

    @property
    def rows(self) -> int:
        return self.split.matrices_y * self.band

    @property
    def width(self) -> int:
        return self.split.subgroups_x * self.split.matrices_x * self.shape.n

    @property
    def columns(self) -> int:
        return self.width // self.sides

    @property
    def depth(self) -> int:
        return self.split.subgroups_z * self.split.steps * self.shape.k

    @property
    def sums(self) -> list[tuple[int, int]]:
        """The places of a subgroup's matrices."""
        return list(itertools.product(range(self.split.matrices_y), range(self.split.matrices_x)))

    @property
    def a_rows(self) -> range:
        """How far the rows that a thread fetches lie from its first."""
        return range(0, self.rows, 8 * self.threads // self.depth)

    @property
    def by_columns(self) -> bool:
        return self.longest_run > 0

    @property
    def run(self) -> int:
        """The terms of a column that a thread fetches together. Packed ones then share their scale, and their loads."""
        return max(8, min(self.longest_run, self.depth, self.columns * self.depth // self.threads))

    @property
    def b_rows(self) -> range:
        if self.by_columns:
            return range(0, self.width, self.run * self.threads // self.depth)
        return range(0, self.depth, 8 * self.threads // self.columns)

    @property
    def stored_rows(self) -> range:
        """The same for the rows that it stores together: up to four, all in one band."""
        step = 4 * self.threads // self.columns
        return range(0, min(self.band, 4 * step), step)

    @property
    def a_line(self) -> int:
        return self.depth // 8 | 1

    @property
    def b_line(self) -> int:
        return self.a_line if self.by_columns else self.columns // 8 | 1

    @property
    def sum_line(self) -> int:
        return self.width // 4 + 2

    @property
    def shared_bytes(self) -> int:
        in_a_slice = self.rows * self.a_line + self.b_rows.stop * self.b_line
        return OCTET_BYTES * max(in_a_slice, self.split.subgroups_z * self.band * self.sum_line)

    def fits(self, limits: Limits) -> bool:
        return (
            max(self.depth // 8, self.columns // 4) <= self.threads <= limits.threads
            and (self.rows % self.a_rows.step == 0 or self.rows < self.a_rows.step)
            and (self.sides == 1 or (self.b_rows.step <= self.columns and self.columns % 4 == 0))
            and self.shared_bytes <= limits.shared_bytes
            and len(self.sums) * self.shape.m * self.shape.n <= MOST_SUMS * self.subgroup_size
        )


# Beside each, its name, and its rows, columns and depth with matrices of 16x16x16.
SPLITS = (
    Split(2, 2, 1, 1, 1, 4),  # small: 32, 32, 64
    Split(1, 2, 4, 1, 1, 4),  # deep: 16, 32, 256
    Split(2, 2, 2, 2, 1, 4),  # medium: 64, 32, 128
    Split(4, 1, 1, 2, 2, 2),  # narrow: 128, 32, 32
    Split(2, 2, 1, 2, 2, 4),  # square and deep: 64, 64, 64
    Split(2, 2, 1, 2, 2, 2),  # square: 64, 64, 32
    Split(2, 2, 1, 3, 4, 4),  # large: 96, 128, 64
    Split(2, 2, 1, 4, 4, 4),  # huge: 128, 128, 64
)
_PLACES = {
    name: place
    for place, name in enumerate(("small", "deep", "medium", "narrow", "square and deep", "square", "large", "huge"))
}
_IN_PLACE_OF = [Knob(f"{name} half products", _PLACES, name) for name in _PLACES]
_CORES = 132  # about as many as a large GPU has. Each runs two of the largest tiles at once, or several smaller ones.
_SHORTEST_PART = 192
_STORING = 300  # one of the largest tiles takes as long to store as to multiply so many terms
_MOST_SLICES = 8  # a lone group that waits for more, one after another, takes longer than adding up parts would


@cache
def tiles_of(shape: MatrixShape, limits: Limits, longest_run: int = 0, sides: int = 1) -> tuple[Tile, ...]:
    """One for each of `SPLITS`. One that doesn't fit is half as deep, or else small. None if that doesn't fit."""

    def fitting(split: Split) -> Tile | None:
        splits = (split, split._replace(steps=split.steps // 2), SPLITS[0])
        tiles = (Tile(each, shape, limits.subgroup_size, longest_run, sides) for each in splits)
        return next((tile for tile in tiles if tile.fits(limits)), None)

    found = tuple(filter(None, map(fitting, SPLITS)))
    return found if len(found) == len(SPLITS) else ()


def _parts(product: Product, tile: Tile, groups: int) -> int:
    return greatest(1, least(groups // product.tiles(tile), product.depth // _SHORTEST_PART)) if groups else 1


def _largest_plan(product: Product, large: Tile, huge: Tile) -> tuple[Tile, int] | None:
    """These multiply fastest. But they store slowly, and a last round of few groups leaves most cores idle."""
    if product.depth < 384 or pads_much(product.columns, huge.columns):
        return None
    costs, a_round = {}, 2 * _CORES
    for tile, slowness, groups in ((large, 1.15, 0), (huge, 1, 0), (huge, 1, a_round), (huge, 1, 2 * a_round)):
        parts = _parts(product, tile, groups)
        count = parts * product.tiles(tile)
        places = round_up(count, a_round)
        is_deep_enough = not groups or (parts > 1 and product.depth >= max(2048, 256 * parts))
        if is_deep_enough and count >= 0.7 * places and not pads_much(product.rows, tile.rows):
            costs[tile, groups] = places * tile.rows * (slowness * product.depth / parts + _STORING)
    return min(costs, key=costs.__getitem__, default=None)


@decided
def _plan_for(product: Product, tiles: tuple[Tile, ...]) -> tuple[Tile, int]:
    """The tile, and the number of groups to split the depth for."""
    small, deep, medium, narrow, square_deep, square, large, huge = tiles
    columns, depth = product.columns, product.depth
    if pads_much(columns, square.columns) and product.tiles(narrow) >= 2 * _CORES:
        return narrow, 0
    if plan := _largest_plan(product, large, huge):
        return plan
    if product.tiles(square) > 2 * _CORES:
        return square, 0
    # From here on all groups run at once, and their time is that of the loads they wait for.
    if product.tiles(square) > _CORES:
        return square_deep, 0
    if depth <= 2 * small.depth:
        return small, 0
    if product.tiles(deep) <= _CORES and deep.depth < depth <= _MOST_SLICES * deep.depth:
        return deep, 0
    return (medium, 0) if depth <= _MOST_SLICES * medium.depth else (square_deep, 2 * _CORES)


def choose(product: Product, tiles: tuple[Tile, ...], tuning: Tuning = ()) -> tuple[Tile, int]:
    """The tile, and the number of parts to split the depth into so that a large GPU has enough to do at once."""
    tile, groups = _plan_for(product, tiles)
    tile = tiles[_IN_PLACE_OF[tiles.index(tile)].of(tuning)]
    return tile, _parts(product, tile, groups)
