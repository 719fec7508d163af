"""The loop that goes on while a test holds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from shadergrad.core.engine import apply_several
from shadergrad.core.graph.bodies import REPEAT, Body, Repeat
from shadergrad.core.graph.primitive import Batched, Perturbed, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.transforms.batching import as_mapped, evaluate_mapped
from shadergrad.transforms.bodies import device_for, evaluate, reached, specs_of, trace_bodies
from shadergrad.transforms.control.marks import dense, given, placed, settled, split
from shadergrad.transforms.grad_tape import tangents_of


class While(NamedTuple):
    """Both bodies take the carried values, then the other operands."""

    test: Body  # gives a bool
    body: Body
    limit: int | None = None  # more iterations are an error

    @property
    def bodies(self) -> tuple[Body, ...]:
        return self.test, self.body


def _repeat(
    test: Callable[..., list[Tensor]], step: Callable[..., list[Tensor]], initial: Sequence[Tensor], like: While
) -> list[Tensor]:
    traced = trace_bodies([test, step], specs_of(initial), device_for(initial))
    return apply_several(WHILE, like._replace(test=traced.bodies[0], body=traced.bodies[1]), *initial, *traced.closed)


def _decompose(loop: While, *operands: Tensor) -> list[Tensor]:
    """The test follows each step in the same body, so that an iteration waits for the device once."""
    initial, fixed = split(operands, len(loop.body.outputs))

    def step(_: Tensor, *carried: Tensor) -> list[Tensor]:
        following = evaluate(loop.body, [*carried, *fixed])
        return [*evaluate(loop.test, [*following, *fixed]), *following]

    start = [*evaluate(loop.test, operands), *initial]
    traced = trace_bodies([step], specs_of(start), device_for(start), derivatives=0)
    return apply_several(REPEAT, Repeat(traced.body, None, limit=loop.limit), *start, *traced.closed)[1:]


def chosen(flags: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    """`where` for each example of mapped values."""
    return xp.where(flags.reshape(flags.shape + (1,) * (if_true.ndim - 1)), if_true, if_false)


def _batch(use: Batched) -> Any:
    """If the examples end at different times, it runs until the last does, and the others keep their values."""
    test, body = use.attrs.bodies
    initial, fixed = split(use.inputs, len(body.outputs))
    first, others = split(use.is_mapped, len(body.outputs))
    marks = settled(first, lambda now: reached(body, now + others))
    (ends_apart,) = reached(test, marks + others)

    def as_marked(carried: Sequence[Tensor]) -> list[Tensor]:
        triples = zip(carried, body.outputs, marks, strict=True)
        return [as_mapped(x, spec, use.size) if mark or ends_apart else x for x, spec, mark in triples]

    def going(*carried: Tensor) -> Tensor:
        return evaluate_mapped(test, [*carried, *fixed], use.size)[0]

    def step(*carried: Tensor) -> list[Tensor]:
        following = as_marked(evaluate_mapped(body, [*carried, *fixed], use.size))
        if not ends_apart:
            return following
        flags = as_mapped(going(*carried), test.outputs[0], use.size)
        return [chosen(flags, new, old) for new, old in zip(following, carried, strict=True)]

    return _repeat(
        lambda *carried: [going(*carried).any() if ends_apart else going(*carried)], step, as_marked(initial), use.attrs
    )


def _tangent(use: Perturbed) -> Any:
    test, body = use.attrs.bodies
    count = len(body.outputs)
    (initial, fixed), (of_initial, of_fixed) = split(use.inputs, count), split(use.tangents, count)
    marks = settled(given(of_initial), lambda now: reached(body, now + given(of_fixed), by_derivatives=True))

    def step(*carried: Tensor) -> list[Tensor]:
        seeds = [*placed(carried[count:], marks), *of_fixed]
        outputs, tangents = tangents_of(lambda *x: evaluate(body, x), [*carried[:count], *fixed], seeds)
        return [*outputs, *dense(tangents, outputs, marks)]

    start = [*initial, *dense(of_initial, initial, marks)]
    return placed(
        _repeat(lambda *carried: evaluate(test, [*carried[:count], *fixed]), step, start, use.attrs)[count:], marks
    )


def _gradients(*_: Any) -> NoReturn:
    raise TypeError(
        "grad: while_loop, and fori_loop with tensors as bounds, have no gradient, since they keep no history. "
        "Use scan, or fori_loop with ints; or jvp, custom_vjp or stop_gradient."
    )


WHILE = Primitive(
    "while_loop",
    lambda loop, *_: loop.body.outputs,
    None,
    _decompose,
    True,
    tangent=_tangent,
    batch=_batch,
    gradients=_gradients,
)
