"""Four primitives. shadergrad decomposes others into these where it can, and runs the rest on the CPU, counted."""

import torch

from shadergrad.extend import Launch, launch, register_kernel
from shadergrad_torch_backend.backend import TYPES

_SAME_NAME = (
    "add subtract multiply divide negative maximum minimum exp log sqrt tanh erf sigmoid relu where less greater"
)
SCALARS = {name: getattr(torch, name) for name in _SAME_NAME.split()} | {"equal": torch.eq}
REDUCTIONS = {"add": torch.sum, "maximum": torch.amax, "minimum": torch.amin}


def kernel(primitive, condition=None):
    def register(build):
        @register_kernel(primitive, "torch", condition=condition)
        def lower(call, *tensors):
            # Shapes go in the arguments, so that a new size finds its program compiled.
            return launch(Launch(primitive, (build, call.attrs), call.inputs, call.output), *tensors)

    return register


def _knows_formula(call):
    return all(
        term.dtype in TYPES and (term.op in ("input", "constant") or (term.op in SCALARS and _takes(call.attrs, term)))
        for term in call.attrs.terms
    )


def _takes(formula, term):
    """PyTorch has no arithmetic on bools."""
    return formula.terms[term.args[-1]].dtype.kind != "b"


@kernel("map", _knows_formula)
def elementwise(formula):
    def run(*inputs):
        values = []
        for term in formula.terms:
            if term.op == "input":
                values.append(inputs[term.args[0]])
            elif term.op == "constant":
                values.append(torch.tensor(formula.constant(term).item(), dtype=TYPES[term.dtype]))
            else:
                values.append(SCALARS[term.op](*(values[arg] for arg in term.args)))
        return values[-1]

    return run


@kernel("reduce", lambda call: call.attrs.name in REDUCTIONS and call.attrs.axes and call.output.dtype.kind == "f")
def reduce(attrs):
    return lambda x: REDUCTIONS[attrs.name](x, attrs.axes)


@kernel("matmul", lambda call: call.output.dtype.kind == "f")
def matmul(_):
    return torch.matmul


@kernel("transpose")
def transpose(order):
    return lambda x: x.permute(order)
