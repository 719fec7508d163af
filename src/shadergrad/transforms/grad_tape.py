"""Walking a tape backwards, and putting hand-written gradients on one."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from shadergrad.core.dtypes import is_complex, is_inexact
from shadergrad.core.engine import apply_with
from shadergrad.core.graph.primitive import RESHAPE, Application, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Recorders, Tape, current_tapes, current_trace
from shadergrad.core.namespace import xp
from shadergrad.core.options import autocasting, current_options

Gradients: TypeAlias = Sequence[Tensor | None]  # `None` is zero
Pullback: TypeAlias = Callable[[Gradients], Gradients]


class _HandWritten(NamedTuple):
    """A tape entry's attributes, where one rule stands for many primitives."""

    pullback: Pullback
    autocast: str | None  # as in the forward pass


def alias(x: Tensor, tapes: Iterable[Tape]) -> Tensor:
    """The same data as a new value, which only `tapes` connect with `x`."""
    result: Tensor = apply_with(Recorders(current_trace(), tuple(tapes)), RESHAPE, x.shape, [x])
    return result


def is_watched(*tensors: Tensor) -> bool:
    return any(x._value in tape.watched for tape in current_tapes() for x in tensors)


def with_pullback(
    operation: str, forward: Callable[..., tuple[Sequence[Tensor], Pullback]], *inputs: Tensor
) -> list[Tensor]:
    """The outputs of `forward(*inputs)`, which also returns the function from their gradients to the inputs'.

    Enclosing tapes still see what `forward` computes, so a pullback that uses those values has higher derivatives.
    """
    tapes = current_tapes()
    involved = [tape for tape in tapes if any(x._value in tape.watched for x in inputs)]
    if not involved:
        return list(forward(*inputs)[0])
    kept = [x.copy() for x in inputs]
    outputs, pullback = forward(*(alias(x, involved[:-1]) for x in inputs))
    if any(y._value in tape.watched for tape in tapes if tape not in involved[:-1] for y in outputs):
        raise ValueError(f"{operation}: it depends on a differentiated tensor that isn't a differentiable argument")
    outputs = [alias(y, ()) for y in outputs]
    use = Application(_HandWritten(pullback, current_options().autocast), kept, [Tensor(y._value) for y in outputs])
    if floats := [y._value for y in outputs if is_inexact(y.dtype)]:
        for tape in involved:
            tape.watched.update(floats)
            tape.entries.append((RESHAPE, use))
    return outputs


def _input_gradients(tape: Tape, primitive: Primitive, use: Application, found: dict[Any, Tensor]) -> Gradients:
    arriving = [found.pop(y._value, None) for y in use.outputs]
    if isinstance(use.attrs, _HandWritten):
        with autocasting(use.attrs.autocast):
            return use.attrs.pullback(arriving) if any(g is not None for g in arriving) else ()
    if not any(g is not None and g.size for g in arriving):
        return ()
    g = arriving if primitive.several_outputs else arriving[0]
    if primitive.gradient is None:
        name = getattr(use.attrs, "name", primitive.name)
        raise TypeError(f"grad: {name} has no gradient; use stop_gradient or custom_vjp")
    return [primitive.gradient(g, use, i) if x._value in tape.watched else None for i, x in enumerate(use.inputs)]


def walk_back(tape: Tape, seeds: Iterable[tuple[Tensor, Tensor | None]]) -> dict[Any, Tensor]:
    """The gradients of the tape's sources, by value, from pairs of an output and its gradient.

    This empties the tape as it goes, so that each activation is freed once its gradient has been taken.
    """
    found: dict[Any, Tensor] = {}

    def add(pairs: Iterable[tuple[Tensor, Tensor | None]]) -> None:
        for x, g in pairs:
            if g is not None and x._value in tape.watched:
                g = g if g.dtype == x.dtype else (g if is_complex(x.dtype) else xp.real(g)).astype(x.dtype)
                found[x._value] = found[x._value] + g if x._value in found else g

    add(seeds)
    with autocasting(None):  # a product's gradients are rounded if the product was, wherever they are taken
        while tape.entries:
            primitive, use = tape.entries.pop()
            add(zip(use.inputs, _input_gradients(tape, primitive, use, found), strict=False))
            tape.watched.difference_update(y._value for y in use.outputs)
    return found
