"""What a backend declares to get every shared kernel."""

from collections.abc import Iterable
from typing import Any

from shadergrad.core.runtime.backend import BFLOAT16, Limits
from shadergrad.shaders.kernels import register_all

FAMILY = "shaders"  # its launches hold a `Shader` as their program, and `Arguments`

# Features that kernels ask for.
GLSL = "glsl"  # programs are compiled from GLSL, so a custom operation's own GLSL can be used
PACKED_BACKPROP = "packed-backprop"  # the packed kernel serves every backprop-input, in place of the tiled one


def shader_limits(*, features: Iterable[str] = (), **limits: Any) -> Limits:
    """The `Limits` of a device that runs shaders. Making them registers the family's kernels."""
    register_all()
    return Limits(family=FAMILY, features=frozenset({BFLOAT16, *features}), **limits)
