"""Launches whose output is in the memory of an input.

WebGPU can't bind one buffer both read-only and writable, so such a shader reads that input from its output's binding.
"""

from typing import Any

from shadergrad.core.runtime.backend import Launch, Partial, in_place


def over_input(launch: Launch, place: int, partial: Partial | None = None) -> Launch:
    """The caller answers for races: an element that is written may be read only by the same invocation."""
    shader: Any = launch.program
    others = shader.inputs[:place] + shader.inputs[place + 1 :]
    shader = shader._replace(inputs=others, overwritten=shader.inputs[place].name)
    return in_place(launch._replace(program=shader), place, partial)


def over_operand(launch: Launch, place: int) -> Launch | None:
    """`Backend.overwriting` for shaders: the input must be an operand of the epilogue that lines up with the output.

    Every kernel stores each result once, as `store(i, finish(i, ...))` or the same for a quad. So such an operand's
    element is read just before it is written, by the same invocation.
    """
    shader: Any = launch.program
    operands = shader.finish.operands if shader.finish and shader.stage == "compute" else ()
    number = place - (len(shader.inputs) - len(operands))
    if number < 0 or operands[number].runs is not None or shader.inputs[place].dtype != shader.output.dtype:
        return None
    return over_input(launch, place)
