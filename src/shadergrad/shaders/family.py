"""What a backend declares to get every shared kernel."""

from collections.abc import Iterable
from typing import Any

from shadergrad.core.runtime.backend import BFLOAT16, COMPLEX64, Limits
from shadergrad.shaders import tuning
from shadergrad.shaders.kernels import register_all

FAMILY = "shaders"  # its launches hold a `Shader` as their program, and `Arguments`

# Features that kernels ask for.
ATOMICS = "atomics"  # on integers, in workgroup memory and in the output. The compute stage always has them.
ROUNDS_FLOAT16 = "rounds-float16"  # native conversions can be made to round to nearest even, and to keep subnormals
GLSL = "glsl"  # programs are compiled from GLSL, so a custom operation's own GLSL can be used
PACKED_BACKPROP = "packed-backprop"  # the packed kernel serves every backprop-input, in place of the tiled one
NATIVE_FLOAT16 = "native-float16"  # shaders have 16-bit floats and integers, in arithmetic and in buffers
NATIVE_BFLOAT16 = "native-bfloat16"  # they have that type too
SUBGROUPS = "subgroups"  # their sums and shuffles, at `Limits.subgroup_size`
COOPERATIVE_MATRIX = "cooperative-matrix"  # products of `Limits.matrix_shapes`, and Vulkan's memory model


def shader_limits(identity: tuning.Identity | None = None, *, features: Iterable[str] = (), **limits: Any) -> Limits:
    """The `Limits` of a device that runs shaders. Making them registers the family's kernels."""
    register_all()
    if limits.get("stage", "compute") == "compute":
        features = (*features, ATOMICS)
        limits["tuning"] = tuning.load(identity) if identity else ()
    return Limits(family=FAMILY, features=frozenset({BFLOAT16, COMPLEX64, *features}), **limits)
