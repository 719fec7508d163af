"""The matrices that a decomposition changes in place, launch after launch."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from shadergrad.core.dtypes import float32, is_float
from shadergrad.core.engine import launch
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import Call
from shadergrad.core.runtime.backend import IN_PLACE, Partial
from shadergrad.core.sizes import least
from shadergrad.core.spec import Spec, ceil_div, spec_of
from shadergrad.primitives.elementwise import identity
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, group_size, is_compute
from shadergrad.shaders.kernels.generic.elementwise import evaluate
from shadergrad.shaders.overwriting import described, over_input
from shadergrad.shaders.paging import power_of_two_below

HERE = Path(__file__).parent
PANEL = 32
MOST_ROWS = 16384  # one workgroup walks down a panel, and its loops must stay within Mesa's limit
_Lower = TypeVar("_Lower", bound=Callable[..., Tensor])


def linalg_kernel(primitive: Primitive, suits: Callable[[Call], bool]) -> Callable[[_Lower], _Lower]:
    def condition(call: Call) -> bool:
        has_numbers = is_float(call.inputs[0].dtype) and all(x.size > 0 for x in call.inputs)
        return is_compute(call) and call.target.limits.threads >= 4 * PANEL and has_numbers and suits(call)

    return gpu_kernel(primitive, condition, fuses=False, features=[IN_PLACE])


def has_room(call: Call, rows: int, columns: int) -> bool:
    """For a workspace of this size for each matrix, beside tensors that are together no larger."""
    limits, spec = call.target.limits, spec_of((math.prod(call.inputs[0].shape[:-2]), columns, rows), float32)
    return bool(limits.holds(spec) and 2 * limits.pages(spec) < limits.bindings)


def as_batch(x: Tensor) -> Tensor:
    return x.astype(float32).reshape((math.prod(x.shape[:-2]), *x.shape[-2:]))


class Panel(NamedTuple):
    start: int
    depth: int

    @property
    def stop(self) -> int:
        return self.start + self.depth


def panels(count: int) -> Iterator[Panel]:
    for start in range(0, PANEL * int(ceil_div(count, PANEL)), PANEL):
        yield Panel(start, least(PANEL, count - start))


class Workspace:
    def __init__(self, call: Call, data: Tensor) -> None:
        """`data` is (matrices, columns, rows)."""
        self.call, self.data = call, data
        self.matrices, self.columns, self.rows = data.shape

    @classmethod
    def of(cls, call: Call, a: Tensor, b: Tensor | int = 0, spare: int = 0) -> "Workspace":
        """The columns of `a`, those of `b` or that many of the identity, and `spare` more."""
        inputs = {"a": as_batch(a), "b": as_batch(b)} if isinstance(b, Tensor) else {"a": as_batch(a)}
        (matrices, rows, width), extra = inputs["a"].shape, b.shape[-1] if isinstance(b, Tensor) else b
        sizes = {"rows": rows, "columns": width + extra + spare, "width": width, "extra": extra}
        output = spec_of((matrices, sizes["columns"], rows), float32)
        return cls(call, dispatch(call, HERE / "load_columns.wgsl", inputs, sizes, output=output, HAS_B="b" in inputs))

    @property
    def panel_threads(self) -> int:
        """For a workgroup that has a whole panel to itself."""
        if self.rows <= 64:
            return PANEL
        return (
            group_size(self.call)
            if self.rows <= 512
            else power_of_two_below(min(self.call.target.limits.threads, 1024))
        )

    def compute(
        self,
        template: str,
        output: Spec,
        inputs: dict[str, Tensor] | None = None,
        sizes: dict[str, int] | None = None,
        **parameters: Any,
    ) -> Tensor:
        inputs = {"w": self.data, **(inputs or {})}
        sizes = {"rows": self.rows, "columns": self.columns, **(sizes or {})}
        return dispatch(self.call, HERE / f"{template}.wgsl", inputs, sizes, output=output, **parameters)

    def read(self, first: int, height: int, width: int, part: str = "all") -> Tensor:
        output = spec_of((self.matrices, height, width), float32)
        return self.compute("read_columns", output, sizes={"first": first, "height": height, "width": width}, PART=part)

    def change(self, template: str, groups: int, sizes: dict[str, int], **settings: Any) -> None:
        """Run `groups` workgroups for each matrix. As scalars, the sizes stay uniforms under every option."""
        call, spec = self.call, self.data._value.spec
        sizes = {f"scalar_{name}": size for name, size in {"groups": groups, **sizes}.items()}
        settings |= {"unit": "group", "count": self.matrices * groups, "trusted": True}
        change = described(self.compute(template, spec, sizes=sizes, **settings))
        copy = described(evaluate(Call(identity(float32), (spec,), spec, call.target), self.data))
        self.data = launch(over_input(change, 0, Partial(copy)), self.data)

    def subtract_product(
        self, panel: Panel, rows: tuple[int, int], columns: tuple[int, int], is_symmetric: bool = False
    ) -> None:
        if rows[1] > rows[0] and columns[1] > columns[0]:
            down, across = ceil_div(rows[1] - rows[0], 64), ceil_div(columns[1] - columns[0], 32)
            sizes = {"first_row": rows[0], "stop_row": rows[1], "first_column": columns[0], "stop_column": columns[1]}
            sizes |= {"tiles_down": down, "tiles_across": across, "is_symmetric": int(is_symmetric), **panel._asdict()}
            self.change("subtract_product", down * across, sizes, threads=128, shared_bytes=4096)


def units_of(call: Call, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Powers of two. Divided by them, the slices of `x` along `axes` have squares that neither overflow nor vanish."""
    sizes = abs(x).max(axes, keepdims=True)
    return dispatch(call, HERE / "units.wgsl", {"sizes": sizes}, {}, output=sizes._value.spec)


def side_by_side(call: Call, *parts: Tensor) -> Tensor:
    """The output of a packing primitive, from batches of its results."""
    rows = [part.reshape((part.shape[0], math.prod(part.shape[1:]))) for part in parts]
    return xp.concat(rows, axis=1).astype(call.output.dtype)
