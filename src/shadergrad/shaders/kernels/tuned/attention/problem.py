"""What every attention kernel needs to know of its call, whichever primitive that is for."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from shadergrad.core.dtypes import encode, float32, is_float
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call, has_own_kernel
from shadergrad.core.sizes import least
from shadergrad.core.spec import spec_of
from shadergrad.primitives.attention import ATTENTION, STRUCTURED_ATTENTION, Sight, as_sight
from shadergrad.primitives.strided_attention import STRIDED_FORMS, Strided, as_strided
from shadergrad.primitives.views import View
from shadergrad.shaders.dispatch import gpu_kernel, has_bindings, is_compute
from shadergrad.shaders.types import constant_uniforms

_NO_WINDOW = 1 << 30
_Lower = TypeVar("_Lower", bound=Callable[..., Tensor])


class Problem(NamedTuple):
    sight: Sight
    names: tuple[str, ...]  # of the call's inputs
    views: dict[str, View]  # of the inputs but the positions, and of the result
    positions: int  # how many there are, if any

    @classmethod
    def of(cls, call: Call) -> "Problem":
        attrs = call.attrs if isinstance(call.attrs, Strided) else as_strided(call.attrs, *call.inputs)
        sight = as_sight(attrs.scale)
        names = ("q", "k", "v", "g", "earlier")[: 3 if len(call.inputs) < 5 else 5]
        names += ("position" if sight.is_causal else "mask",) * (len(call.inputs) - len(names))
        views = dict(zip(names, attrs.operands, strict=False), result=attrs.result)
        return cls(sight, names, views, call.inputs[-1].size if "position" in names else 0)

    @property
    def batch(self) -> int:
        return math.prod(self.views["q"].shape[:2])

    @property
    def key_batch(self) -> int:
        return math.prod(self.views["k"].shape[:2])

    @property
    def queries(self) -> int:
        return self.views["q"].shape[2]

    @property
    def keys(self) -> int:
        return self.views["k"].shape[2]

    @property
    def key_width(self) -> int:
        return self.views["k"].shape[3]

    @property
    def value_width(self) -> int:
        return self.views["v"].shape[3]

    def reach(self, tile: int) -> int:
        """The most keys that this many neighbouring queries see."""
        return self.keys if self.sight.window is None else least(self.keys, self.sight.window + tile - 1)

    @property
    def multiply_adds(self) -> int:
        """Of the two products. A gradient has up to four."""
        pairs = self.batch * self.queries * self.reach(1) // (2 if self.sight.is_causal else 1)
        return pairs * (self.key_width + self.value_width) * (2 if "g" in self.names else 1)

    def has_whole_rows(self, lanes: int, names: Iterable[str] = ()) -> bool:
        """Whether rows can be taken this many elements at a time: those named, or else all but the mask's."""
        views = [self.views[name] for name in names or self.views if name != "mask"]
        return all(
            view.strides[3] == 1 and all(step % lanes == 0 for step in (view.start, view.shape[3], *view.strides[:3]))
            for view in views
        )

    def inputs(self, operands: Iterable[Tensor]) -> dict[str, Tensor]:
        return dict(zip(self.names, operands, strict=True))

    def sizes(self) -> dict[str, int]:
        """The uniforms that say what to compute, and where its rows lie."""
        sizes = {"queries": self.queries, "keys": self.keys, "sharing": self.batch // self.key_batch}
        sizes |= {"batch": self.batch, "window": _NO_WINDOW if self.sight.window is None else self.sight.window}
        sizes |= {"per_position": self.batch // self.positions} if "position" in self.names else {}
        for name, view in self.views.items():
            sizes |= view_sizes(name, view)
        return sizes | constant_uniforms("scale", encode(self.sight.scale, float32), float32)

    def parameters(self) -> dict[str, Any]:
        """What batches.wgsl needs."""
        flags = {"MASKED": "mask" in self.names, "POSITIONED": "position" in self.names}
        return {"VIEWS": tuple(self.views), "CAUSAL": self.sight.is_causal, **flags}


def view_sizes(name: str, view: View) -> dict[str, int]:
    steps = dict(zip(("sequence", "head", "row", "column"), view.strides, strict=True))
    return {f"{name}_{key}": step for key, step in {"start": view.start, "heads": view.shape[1], **steps}.items()}


def is_readable(call: Call) -> bool:
    """Whether a workgroup can bind all of the call's tensors, and take their rows by quads."""
    problem = Problem.of(call)
    return (
        is_compute(call)
        and all(is_float(x.dtype) for name, x in zip(problem.names, call.inputs, strict=True) if name != "position")
        and problem.key_width > 0
        and problem.has_whole_rows(4)
        and has_bindings(call, *call.inputs, call.output)
    )


def has_replaced_attention(call: Call) -> bool:
    """Whether a user's kernel takes the plain attention that structured attention decomposes to."""
    problem = Problem.of(call)
    batch, queries, keys, dtype = problem.batch, problem.queries, problem.keys, call.output.dtype
    shapes = [(queries, problem.key_width), (keys, problem.key_width), (keys, problem.value_width)]
    masks = [spec_of((1, queries, keys), float32)] if problem.sight.is_causal else call.inputs[3:4]
    inputs = (*(spec_of((batch, *shape), dtype) for shape in shapes), *masks)
    output = spec_of((batch, queries, problem.value_width), dtype)
    return has_own_kernel(ATTENTION, Call(problem.sight.scale, inputs, output, call.target))


def attention_kernel(suits: Callable[[Call], bool], **settings: Any) -> Callable[[_Lower], _Lower]:
    """Register one kernel for plain and structured attention, and for their strided forms."""

    def register(lower: _Lower) -> _Lower:
        for primitive in (ATTENTION, *STRIDED_FORMS.values()):
            gpu_kernel(primitive, suits, **settings)(lower)
        gpu_kernel(STRUCTURED_ATTENTION, lambda call: suits(call) and not has_replaced_attention(call), **settings)(
            lower
        )
        return lower

    return register
