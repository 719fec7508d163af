"""Launches whose output is in the memory of an input.

WebGPU can't bind one buffer both read-only and writable, so such a shader reads that input from its output's binding.
"""

from typing import Any

from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.runtime.backend import Launch, Partial, in_place


def described(result: Tensor) -> Launch:
    """The launch that would give `result`."""
    assert isinstance(result._value, Node)
    description: Launch = result._value.attrs
    return description


def over_input(launch: Launch, place: int, partial: Partial | None = None) -> Launch:
    """The caller answers for races: an element that is written may be read only by the same invocation."""
    shader: Any = launch.program
    others = shader.inputs[:place] + shader.inputs[place + 1 :]
    shader = shader._replace(inputs=others, overwritten=shader.inputs[place].name)
    return in_place(launch._replace(program=shader), place, partial)


def over_operand(launch: Launch, place: int) -> Launch | None:
    """`Backend.overwriting` for shaders: the input must be an operand of the epilogue that lines up with the output.

    Every kernel stores each result once, as `store(i, finish(i, ...))` or the same for a quad. So such an operand's
    element is read just before it is written, by the same invocation. So is an input that a kernel names as `LINED_UP`.
    """
    shader: Any = launch.program
    if shader.stage == "compute" and shader.inputs[place].name in dict(shader.parameters).get("LINED_UP", ()):
        return over_input(launch, place)
    operands = shader.finish.operands if shader.finish and shader.stage == "compute" else ()
    lined_up = {f"operand{number}" for number, operand in enumerate(operands) if operand.runs is None}
    if shader.inputs[place].name not in lined_up or shader.inputs[place].dtype != shader.output.dtype:
        return None
    return over_input(launch, place)
