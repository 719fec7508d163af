"""Running a body on many examples at once, by the primitives' batching rules.

A value is *mapped* if it has one more axis than in the body. That axis is the first.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from shadergrad.core.graph.bodies import Body, Step
from shadergrad.core.graph.primitive import Batched
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Spec, spec_of
from shadergrad.transforms.bodies import applied, evaluate, trace_bodies


def is_mapped(x: Tensor, spec: Spec) -> bool:
    return x.ndim > len(spec.shape)


def as_mapped(x: Tensor, spec: Spec, size: int) -> Tensor:
    return x if is_mapped(x, spec) else xp.broadcast_to(x, (size, *x.shape))


def mapped_spec(spec: Spec, size: int) -> Spec:
    return spec_of((size, *spec.shape), spec.dtype)


def evaluate_mapped(body: Body, inputs: Sequence[Tensor], size: int) -> list[Tensor]:
    """An output that is the same for all examples may come back unmapped."""
    specs = [*body.inputs, *(spec for step in body.steps for spec in step.outputs)]

    def run(step: Step, operands: list[Tensor]) -> Sequence[Tensor] | None:
        mapped = [is_mapped(x, specs[number]) for x, number in zip(operands, step.operands, strict=True)]
        if not any(mapped):
            return None
        if not size or not any(spec.size for spec in step.outputs):
            return [xp.zeros((size, *spec.shape), dtype=spec.dtype, device=operands[0].device) for spec in step.outputs]
        return _by_rule(
            step, Batched(partial(applied, step.primitive), step.attrs, operands, mapped, size, step.outputs)
        )

    return evaluate(body, inputs, run)


def _by_rule(step: Step, use: Batched) -> Sequence[Tensor]:
    primitive = step.primitive

    def listed(result: Any) -> list[Tensor]:
        return list(result) if primitive.several_outputs else [result]

    result = NotImplemented if primitive.batch is None else primitive.batch(use)
    if result is not NotImplemented:
        # Only a loop or a branch can tell that an output is the same for all, and it says so by the shape.
        keeps_shapes = hasattr(use.attrs, "bodies")
        pairs = zip(listed(result), use.outputs, strict=True)
        return [y if keeps_shapes else y.reshape(use.size, *spec.shape) for y, spec in pairs]
    if (decompose := primitive.decompose) is not None:

        def parts(*inputs: Tensor) -> list[Tensor]:
            return [
                y.reshape(spec.shape)
                for y, spec in zip(listed(decompose(use.attrs, *inputs)), use.outputs, strict=True)
            ]

        specs = [spec_of(use.shape(place), x.dtype) for place, x in enumerate(use.inputs)]
        traced = trace_bodies([parts], specs, use.inputs[0].device)
        return evaluate_mapped(traced.body, [*use.inputs, *traced.closed], use.size)

    def one(_: None, example: Sequence[Tensor | None]) -> tuple[None, list[Tensor]]:
        return None, listed(
            use.apply(use.attrs, *(x if own is None else own for x, own in zip(use.inputs, example, strict=True)))
        )

    return xp.scan(one, None, [x if mapped else None for x, mapped in zip(use.inputs, use.is_mapped, strict=True)])[1]  # type: ignore[no-any-return]
