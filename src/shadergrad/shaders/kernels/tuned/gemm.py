"""The register-tiled product behind matmul and the convolutions: choosing a tile, and splitting the depth."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from shadergrad.core import dtypes
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import Call
from shadergrad.core.runtime.backend import Limits
from shadergrad.core.sizes import decided, greatest, is_symbolic, least
from shadergrad.core.spec import ceil_div, round_up, spec_of
from shadergrad.shaders.dispatch import TERM_WORK, dispatch, dispatch_planes, is_compute
from shadergrad.shaders.tuning import Knob, Tuning
from shadergrad.shaders.types import in_registers, quad_type

HERE = Path(__file__).parent

_MAX_PART_DEPTH = 16384  # keeps the loops far below the point where Mesa cuts them short
_MAX_PARTS = 2048
_BUSY_GROUPS = 544  # about what a large GPU runs at once
_CORES = 132  # of such a GPU. Each runs three huge tiles at once, or two giant ones.
_MOST_UNSPLIT_DEPTH, _SHORTEST_PART = 384, 192  # adding up shorter parts would take as long


class Tile(NamedTuple):
    """A workgroup's share of the result and of the depth, and a thread's share of that."""

    rows: int
    columns: int
    depth: int
    thread_rows: int
    thread_columns: int
    buffers: int = 1  # with two, the next slice is stored while others still read this one, which saves a barrier
    teams: int = 1  # that share out each slice's terms, and add up their sums at the end

    @property
    def threads_x(self) -> int:
        return self.columns // self.thread_columns

    @property
    def threads(self) -> int:
        return self.teams * self.threads_x * self.rows // self.thread_rows

    @property
    def _padding(self) -> int:
        return max(128 // self.depth, 4)

    @property
    def a_line(self) -> int:
        return self.rows + self._padding

    def b_line(self, by_columns: bool) -> int:
        return self.columns + (self._padding if by_columns else 0)

    def line_of(self, term: int) -> int:
        """In an operand that is transposed on its way into shared memory."""
        return term % 4 * self.depth // 4 + term // 4

    def shared_bytes(self, by_columns: bool) -> int:
        return 4 * self.buffers * self.depth * (self.a_line + self.b_line(by_columns))

    def row_offset(self, row: int) -> int:
        """How far a thread's nth row lies from its first."""
        return row // 4 * 4 * (self.rows // self.thread_rows) + row % 4

    @property
    def a_loads(self) -> int:
        return self.rows * self.depth // 4 // self.threads

    @property
    def b_loads(self) -> int:
        return ceil_div(self.depth * self.columns // 4, self.threads)

    @property
    def all_fetch_b(self) -> bool:
        return self.depth * self.columns // 4 % self.threads == 0

    @property
    def outputs(self) -> list[tuple[int, int]]:
        """A thread's (row, quad) pairs."""
        return list(itertools.product(range(self.thread_rows), range(self.thread_columns // 4)))


# The first is one invocation's. All but the narrow one have 128 threads, and all but the giant one fit 16 KiB.
TILES = _DIRECT, _SMALL, _DEEP, _NARROW, _SQUARE, _WIDE, _HUGE, _GIANT = (
    Tile(4, 4, 4, 4, 4),
    Tile(32, 64, 16, 4, 4),
    Tile(16, 32, 64, 4, 4, teams=4),
    Tile(128, 32, 16, 4, 4),
    Tile(64, 64, 16, 8, 4),
    Tile(32, 128, 16, 8, 4),
    Tile(64, 128, 16, 8, 8),
    Tile(128, 128, 8, 16, 8, buffers=2),
)
_NAMED = dict(zip(("small", "deep", "narrow", "square", "wide", "huge", "giant"), TILES[1:], strict=True))
# The products for which a large GPU wants one tile may do better with another elsewhere.
_IN_PLACE_OF = {tile: Knob(f"{name} products", _NAMED, name) for name, tile in _NAMED.items()}
_FEWER_PARTS = Knob("parts of deep products", {"all": 1, "half": 2, "quarter": 4, "sixteenth": 16}, "all")


class Sides(Protocol):
    """Any kind of tile."""

    @property
    def rows(self) -> int: ...
    @property
    def columns(self) -> int: ...
    @property
    def depth(self) -> int: ...


class Product(NamedTuple):
    batches: int
    rows: int
    columns: int
    depth: int
    interleaved: bool = False  # the result is (rows, batches, columns), not (batches, rows, columns)

    def tiles(self, tile: Sides) -> int:
        return self.batches * ceil_div(self.rows, tile.rows) * ceil_div(self.columns, tile.columns)


def pads_much(size: int, side: int) -> bool:
    """Whether tiles of this side compute much more than tiles of half the side."""
    return round_up(size, side) > 1.1 * round_up(size, side // 2)


@decided
def is_thin(product: Product) -> bool:
    """Whether a workgroup's tile would be nearly all padding."""
    return product.rows <= _DIRECT.rows or product.rows * product.columns <= 64


def _fills(groups: int, at_once: int) -> bool:
    """Whether few cores idle while the last groups finish."""
    return groups >= 0.85 * round_up(groups, at_once)


def _parts(product: Product, tile: Tile, fewer: int = 1) -> int:
    if product.depth <= _MOST_UNSPLIT_DEPTH or tile.teams > 1:
        return 1
    busy = {_DIRECT: 98304, _SMALL: 512, _HUGE: 3 * _CORES}.get(tile, _BUSY_GROUPS)
    shortest_part = 64 if tile in (_DIRECT, _SMALL) else _SHORTEST_PART
    return greatest(1, least(busy // fewer // product.tiles(tile), product.depth // shortest_part))


@decided
def _tile_for(product: Product, is_open: bool) -> Tile:
    """Where sizes are left open, fewer tiles mean fewer plans and programs."""
    batches, rows, columns, depth = product[:4]
    if is_thin(product):
        return _DIRECT
    if batches * rows >= 1 << 16 and columns < 128 and 0 < columns % 64 <= 32:
        return _NARROW
    # The small tile is at most a quarter slower than the best, so it serves until the work repays another program.
    if batches * rows * columns * depth < 1 << 29:
        is_few = product.tiles(_DEEP) <= 2 * _CORES and not is_open
        return _DEEP if is_few and 2 * _DEEP.depth <= depth <= 16 * _DEEP.depth else _SMALL
    if pads_much(columns, 128):
        return _SQUARE
    if pads_much(rows, 64):
        return _WIDE
    giants, huge = product.tiles(_GIANT), product.tiles(_HUGE)
    if depth >= 1024 and giants > 4 * _CORES and _fills(giants, 2 * _CORES) and not pads_much(rows, 128):
        return _GIANT
    parts = _parts(product, _HUGE)
    if huge >= 5.5 * _CORES or _fills(huge * parts, 3 * _CORES):
        return _SQUARE if parts == 2 and depth <= 2048 else _HUGE  # as many square tiles need no sum of parts
    return _WIDE if 2 * product.tiles(_SQUARE) <= _BUSY_GROUPS else _SQUARE  # the wide one is better split


def choose(product: Product, tuning: Tuning = ()) -> tuple[Tile, int]:
    """The tile, and the number of parts to split the depth into so that a large GPU has enough to do at once."""
    tile = _tile_for(product, is_symbolic(product))
    if tile != _DIRECT:
        tile = _IN_PLACE_OF[tile].of(tuning)
    return tile, _parts(product, tile, _FEWER_PARTS.of(tuning))


def fitting(tile: Tile, limits: Limits) -> Tile:
    if tile.shared_bytes(by_columns=True) > limits.shared_bytes:
        tile = _HUGE
    return tile if tile.threads <= limits.threads else _SMALL


def suits(call: Call) -> bool:
    return dtypes.working_dtype(call.output.dtype) in (dtypes.float32, dtypes.int32)


def reads_transposed(call: Call, product: Product) -> bool:
    """Whether `A_TRANSPOSED` may be set."""
    return is_compute(call) and product.rows % 4 == 0 and choose(product)[0] != _DIRECT


def padded_to_quads(x: Tensor, *axes: int) -> Tensor:
    """`x` with zeros after these axes, up to a multiple of four."""
    return xp.pad(x, [(0, -size % 4 if axis - x.ndim in axes and size % 4 else 0) for axis, size in enumerate(x.shape)])


def split(call: Call, product: Product, tile: Sides, parts: int) -> tuple[int, dict[str, int]]:
    """The number of parts, as near to `parts` as whole slices and short loops allow, and gemm.wgsl's uniforms."""
    parts = least(greatest(parts, ceil_div(product.depth, _MAX_PART_DEPTH)), _MAX_PARTS)
    part_depth = round_up(ceil_div(product.depth, parts), tile.depth)
    row_quads = ceil_div(product.columns, 4)
    return ceil_div(product.depth, part_depth), {
        **dict(zip(("batches", "rows", "columns", "depth"), product, strict=False)),
        "result_batch_stride": 1 if product.interleaved else product.rows,
        "result_row_stride": product.batches if product.interleaved else 1,
        "row_quads": row_quads,
        "part_quads": call.output.size // product.columns * row_quads,
        "part_depth": part_depth,
        "tiles_y": ceil_div(product.rows, tile.rows),
        "tiles_x": ceil_div(product.columns, tile.columns),
    }


def multiply(
    call: Call, template: str, product: Product, inputs: Mapping[str, Tensor], sizes: Mapping[str, int], **settings: Any
) -> Tensor:
    """Run a template that includes gemm.wgsl. The call's output is the result's rows, one after another.

    `WHOLE_ROWS` and `WHOLE_QUADS` say that a dense A, or an image, can be read in quads. They are no uniforms,
    because a branch around a load makes the thread wait for it.
    """
    tile, parts = _DIRECT, 1
    if is_compute(call):
        tile, parts = choose(product, call.target.limits.tuning)
        tile = fitting(tile, call.target.limits)
    parts, layout = split(call, product, tile, parts)
    sizes = {**sizes, **layout}
    count = parts * product.tiles(tile)
    settings = {"A_TRANSPOSED": False, "BY_COLUMNS": False, **settings}
    settings["shared_bytes"] = tile.shared_bytes(settings["BY_COLUMNS"])
    settings |= {"count": count, "TILE": tile, "COOPERATIVE": False, "ZEROED_LATER": tile != _DIRECT, "trusted": True}
    settings["multiply_adds"] = call.output.size * product.depth * (TERM_WORK // 2 if tile == _DIRECT else 1)
    in_quads = settings.get("WHOLE_ROWS", True) and settings.get("WHOLE_QUADS", True)
    stored, *others = {x.dtype for x in inputs.values()}
    # In a branch, each single half would be unpacked, and so waited for, before the next one is asked for.
    settings["LOADS_ALWAYS"] = is_compute(call) and dtypes.is_half(stored) and not others
    if in_quads and tile != _DIRECT and dtypes.is_half(stored) and not others:
        settings |= {"FETCH": "element", "FETCHED": "vec2u", "HALF": stored.name}
    else:
        settings |= {"FETCH": "quad", "FETCHED": quad_type(call.output.dtype)}
    if is_compute(call):
        settings |= {"unit": "block", "threads": 128} if tile == _DIRECT else {"unit": "group", "threads": tile.threads}
        if parts == 1 and product.columns % 4 == 0:
            return dispatch(call, HERE / template, inputs, sizes, columns=product.columns, **settings)
        quads = parts * layout["part_quads"]
    else:
        settings |= {"unit": "block", "planes": tile.rows}
        quads = count
    partial = spec_of((4 * quads,), in_registers(call.output.dtype))
    planes = dispatch_planes(call, HERE / template, inputs, sizes, output=partial, **settings)
    return sum_parts(call, planes, layout, parts)


def sum_parts(call: Call, planes: list[Tensor], layout: Mapping[str, int], parts: int) -> Tensor:
    return dispatch(
        call, HERE / "sum_parts.wgsl", named_planes(planes), {**layout, "parts": parts},
        unit="quad", threads=128, trusted=True, BLOCK=len(planes),
    )  # fmt: skip


def named_planes(planes: list[Tensor]) -> dict[str, Tensor]:
    return {f"plane{index}": plane for index, plane in enumerate(planes)}


def has_room(call: Call, product: Product, pads_operand: bool = True) -> bool:
    """Whether the padded and split copies fit the device. Otherwise the generic kernel, which needs none, serves."""
    parts = ceil_div(product.depth, _MAX_PART_DEPTH)
    columns = round_up(product.columns, 4)
    padded_result = parts * call.output.size // product.columns * columns
    is_padded = pads_operand and product.columns % 4
    padded_operand = call.inputs[1].size // least(product.columns, 4) * 4 if is_padded else 0
    largest = spec_of((greatest(padded_result, padded_operand),), dtypes.float32)
    return parts <= _MAX_PARTS and call.target.limits.holds(largest)
