"""Pooling over a `Window`."""

from typing import Literal, NamedTuple

from shadergrad.core.primitive import Primitive
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.windows import Window, as_nchw, in_layout


class Pool(NamedTuple):
    """A maximum ignores the padding. An average counts it as zeros, and divides by the window's full area."""

    name: Literal["max_pool2d", "avg_pool2d"]
    window: Window


def _rule(pool: Pool, x: Spec) -> Spec:
    batch, channels, _, _ = as_nchw(x.shape, pool.window.layout)
    return spec_of(in_layout(pool.window.layout, batch, channels, *pool.window.output_size), x.dtype)


POOL = Primitive("pool2d", _rule)
