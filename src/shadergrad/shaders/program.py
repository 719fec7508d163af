"""A shader's frozen description. Its text is a pure function of it, so it serves as the cache key."""

from collections.abc import Hashable
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from shadergrad.core.dtypes import DType
from shadergrad.core.errors import BackendError
from shadergrad.primitives.elementwise import Term

# What one invocation computes, and so which function the template defines:
#   "value"  fn value(i: i32) -> T            the element at a flat index
#   "quad"   fn quad(q: i32) -> T4            elements 4q to 4q + 3
#   "block"  fn block(n: i32)                 whatever it stores; in the fragment stage, texel n of each plane
#   "group"  fn work(group: i32, thread: i32) its share of a workgroup's job (compute stage only)
Unit: TypeAlias = Literal["value", "quad", "block", "group"]

MAX_GROUPS_PER_AXIS = 65535
GRID_WIDTH = 32768  # of a dispatch with more groups than one axis holds


class Binding(NamedTuple):
    name: str
    dtype: DType
    pages: int


class Operand(NamedTuple):
    """How a formula's input lines up with the output."""

    runs: int | None  # runs of axes that aren't broadcast; `None` if none is
    is_innermost: bool = False  # the last run holds the output's innermost axis
    by_column: bool = False  # it is one row of the kernel's result, which says in `own_column` where it is


class Finish(NamedTuple):
    """A formula without its constants. With a `head`, input 0 is the kernel's own result."""

    terms: tuple[Term, ...]
    operands: tuple[Operand, ...]
    has_head: bool


class Shader(NamedTuple):
    name: str
    template: Path | str  # a file, or the text itself
    parameters: tuple[tuple[str, Hashable], ...]
    unit: Unit
    inputs: tuple[Binding, ...]
    output: Binding
    planes: int
    result: DType  # before `finish`
    finish: Finish | None
    uniforms: tuple[str, ...]
    baked: tuple[tuple[str, int], ...]  # sizes written into the text
    stage: str
    threads: int
    page_bytes: int
    trusted: bool  # indices are in range by construction, so the driver may drop its checks
    streamed: tuple[str, ...] = ()  # inputs that are read once, so a cache does better to keep other things
    overwritten: str = ""  # the name of an input that has no binding, because it is read from the output's

    @property
    def outputs(self) -> tuple[Binding, ...]:
        """The compute stage may write a second plane, with `second_store` and the like."""
        has_second = self.planes == 2 and self.stage == "compute"
        return (self.output, self.output._replace(name="second_result")) if has_second else (self.output,)

    @property
    def values_per_invocation(self) -> int:
        """For the unit "value": a texel is written whole, and so is a word."""
        if self.stage == "fragment":
            return 2 if self.output.dtype.itemsize == 8 else 4
        return 1 if self.output.dtype.itemsize >= 4 else 4


class Arguments(NamedTuple):
    uniforms: bytes  # little-endian int32s, padded to a multiple of four
    count: int  # type: ignore[assignment]  # workgroups in the compute stage, texels in the fragment stage
    work: int  # an estimate of its time, in multiply-adds of a tiled product

    @property
    def first(self) -> int:
        """Where those groups or texels start. It is the first uniform."""
        return int.from_bytes(self.uniforms[:4], "little")

    def split(self, budget: float) -> "tuple[Arguments, ...]":
        """A first part that is within the budget, or as small as can be, and the rest if there is any."""
        count = max(1, min(int(self.count * budget / self.work), MAX_GROUPS_PER_AXIS))  # a wider grid overshoots
        if count >= self.count:
            return (self,)
        work, later = self.work * count // self.count, (self.first + count).to_bytes(4, "little") + self.uniforms[4:]
        return Arguments(self.uniforms, count, work), Arguments(later, self.count - count, self.work - work)

    @property
    def grid(self) -> tuple[int, int]:
        return (self.count, 1) if self.count <= MAX_GROUPS_PER_AXIS else (GRID_WIDTH, -(-self.count // GRID_WIDTH))


def compile_error(shader: Shader, source: str, log: str, line: int | None) -> BackendError:
    lines = source.splitlines()
    where = f"\nline {line}: {lines[line - 1].strip()}" if line and line <= len(lines) else ""
    return BackendError(f"kernel {shader.name} doesn't compile:{where}\n{log.strip()}")
