"""Where a rearranged tensor's elements lie in the tensor that it comes from, so that a kernel can skip the copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from shadergrad.core.spec import Shape, strides_of
from shadergrad.primitives.movement import Slice


class View(NamedTuple):
    """Element (i, j, ...) is at `start + i * strides[0] + j * strides[1] + ...`. No size is zero."""

    shape: Shape
    strides: tuple[int, ...]
    start: int = 0

    @classmethod
    def whole(cls, shape: Shape) -> View:
        return cls(shape, strides_of(shape))

    def transposed(self, order: Sequence[int]) -> View:
        return View(tuple(self.shape[axis] for axis in order), tuple(self.strides[axis] for axis in order), self.start)

    def sliced(self, region: Slice) -> View:
        skipped = sum(first * stride for first, stride in zip(region.starts, self.strides, strict=True))
        strides = tuple(step * stride for step, stride in zip(region.steps, self.strides, strict=True))
        return View(region.shape, strides, self.start + skipped)

    def broadcast(self, shape: Shape) -> View:
        kept = tuple(stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True))
        return View(shape, (0,) * (len(shape) - len(kept)) + kept, self.start)

    def runs(self) -> list[tuple[int, int]]:
        """The size and stride of each run of axes that steps like a single one, innermost first."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if runs and runs[-1][0] * runs[-1][1] == stride:
                runs[-1] = (runs[-1][0] * size, runs[-1][1])
            elif size > 1:
                runs.append((size, stride))
        return runs

    def reshaped(self, shape: Shape) -> View | None:
        """`None` if no strides describe the result."""
        runs, strides = iter(self.runs()), []
        left, stride = 1, 0
        for size in shape[::-1]:
            if left == 1 and size > 1:
                left, stride = next(runs)
            if left % size:
                return None
            strides.append(stride * (size > 1))
            left, stride = left // size, stride * size
        return View(shape, tuple(strides[::-1]), self.start)
