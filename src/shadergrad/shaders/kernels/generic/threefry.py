"""Random bits."""

from pathlib import Path

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.threefry import KEY_PARITY, ROTATIONS, THREEFRY
from shadergrad.shaders.dispatch import dispatch, gpu_kernel


@gpu_kernel(THREEFRY)
def threefry(call: Call, *tensors: Tensor) -> Tensor:
    inputs = dict(zip(("key", "first_counter"), tensors, strict=False))
    return dispatch(
        call, Path(__file__).with_suffix(".wgsl"), inputs, {}, BOTH_WORDS=call.attrs.both_words,
        HAS_FIRST_COUNTER=len(inputs) == 2, KEY_PARITY=KEY_PARITY, ROTATIONS=ROTATIONS,
    )  # fmt: skip
