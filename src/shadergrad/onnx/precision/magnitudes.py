"""How a value is made, and from that, whether float16 has the range and the digits for it.

Fed floats and the results of ordinary products are *activations*, which are trusted to fit. Every other value is
described by how it grows with them.
"""

import math
from collections.abc import Container, Sequence
from functools import reduce
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from shadergrad.core.dtypes import HostArray, decode, float16, is_bool, is_float
from shadergrad.core.graph.nodes import Node
from shadergrad.core.runtime.storage import Storage
from shadergrad.core.sizes import is_symbolic
from shadergrad.onnx.precision.roles import carried_by, factors_of, function_of, is_attention
from shadergrad.passes.constants import Constants
from shadergrad.primitives.elementwise import MAP, number_of
from shadergrad.primitives.gathering import SCATTER
from shadergrad.primitives.movement import PAD, SLICE, TAKE
from shadergrad.primitives.normalization import DIVIDE_BY_RMS, SOFTMAX, STANDARDIZE
from shadergrad.primitives.reductions import REDUCE
from shadergrad.primitives.scanning import SCAN
from shadergrad.primitives.updates import PUT

_MOST_GAIN = 2.0**10  # float16 reaches 2^16, and loses digits below 2^-14
# A logarithm of a float32 lies within ±104.
_BOUNDED = frozenset({
    "sin", "cos", "asin", "acos", "atan", "atan2", "tanh", "asinh", "acosh", "atanh", "erf", "sigmoid", "sign",
    "log", "log1p", "log2", "log10",
})  # fmt: skip
_EXPLOSIVE = frozenset({"exp", "expm1", "sinh", "cosh", "tan"})
_WHOLE = frozenset({"floor", "ceil", "round", "trunc", "floor_divide"})


class Magnitude(NamedTuple):
    """A value is about `gain` times an activation to the power of `degree`."""

    degree: float = 0  # 2 for a square, -1 for a reciprocal, infinite for an exponential
    gain: float = 1  # from constants: huge for a mask
    is_sum: bool = False  # of any number of terms
    is_position: bool = False  # made from whole numbers, each of whose digits counts
    origin: Node | None = None  # the one value that it is a function of; none for a constant
    number: float | None = None  # if it is a literal

    @property
    def fits(self) -> bool:
        is_moderate = self.gain == 0 or 1 / _MOST_GAIN <= self.gain <= _MOST_GAIN
        return is_moderate and 0 <= self.degree <= 1 and not self.is_sum and not self.is_position


_ACTIVATION, _UNIT, _POSITION = Magnitude(degree=1), Magnitude(), Magnitude(is_position=True)

# Weights are scanned once. Later traces may no longer find them on the host.
_stored: WeakKeyDictionary[Storage, Magnitude] = WeakKeyDictionary()


def _literal(number: float) -> Magnitude:
    return _POSITION if is_symbolic(number) else Magnitude(gain=abs(float(number)), number=float(number))


def _largest(values: HostArray) -> float:
    if values.dtype == float16:  # NumPy compares these slowly. As integers, each sign's largest bits are its extreme.
        bits = max(int(values.view(np.int16).max()), int(values.view(np.uint16).max()) & 0x7FFF)
        return float(np.uint16(bits).view(float16))
    return max(float(values.max()), -float(values.min()))


def _of_stored(node: Node) -> Magnitude:
    assert node.stored is not None
    storage = node.stored.storage
    if storage not in _stored:
        values = Constants().value(node)
        assert values is not None
        if values.size == 1:
            _stored[storage] = _literal(float(values.item()))
        else:
            _stored[storage] = Magnitude(gain=_largest(values) if values.size else 0)
    return _stored[storage]


def _either(*terms: Magnitude) -> Magnitude:
    """Of a sum of a few terms, or a choice between them."""
    return Magnitude(
        max((term.degree for term in terms), key=lambda degree: (not 0 <= degree <= 1, abs(degree))),
        max((term.gain for term in terms), key=lambda gain: (math.isnan(gain), gain)),
        any(term.is_sum for term in terms),
        any(term.is_position for term in terms),
    )


def _times(a: Magnitude, b: Magnitude) -> Magnitude:
    is_gate = a.degree == b.degree == 1 and a.origin is not b.origin  # unrelated values are seldom both large
    degree = 1 if is_gate else a.degree + b.degree
    is_position = (a.is_position or b.is_position) and degree == 0
    return Magnitude(degree, a.gain * b.gain, a.is_sum or b.is_sum, is_position)


def _power(x: Magnitude, exponent: float) -> Magnitude:
    if math.isinf(x.degree) and exponent < 0:
        return _UNIT  # as in a sigmoid
    with np.errstate(all="ignore"):
        gain = float(np.float64(x.gain) ** exponent)
    return Magnitude(x.degree * exponent, gain, x.is_sum and exponent >= 1, x.is_position and exponent > 0)


def _over(a: Magnitude, b: Magnitude) -> Magnitude:
    if math.isinf(a.degree) and math.isinf(b.degree):
        return _UNIT  # as in a softmax
    if a.is_sum and b.degree == 0:
        return a._replace(is_sum=False, number=None)  # a mean, whatever the count
    return _times(a._replace(is_sum=a.is_sum and not b.is_sum), _power(b, -1))


def _is_limit(bound: Magnitude) -> bool:
    return bound.origin is None and bound.gain <= _MOST_GAIN


def _of_function(node: Node, name: str, operands: Sequence[Magnitude]) -> Magnitude:
    x, y = operands[0], operands[-1]
    match name:
        case _ if name in _BOUNDED:
            return _UNIT
        case _ if name in _EXPLOSIVE:
            return Magnitude(gain=math.exp(min(x.gain, 100))) if x.origin is None else Magnitude(degree=math.inf)
        case _ if name in _WHOLE:
            return x._replace(is_position=True, number=None)
        case "multiply":
            return _times(x, y)
        case "divide":
            return _over(x, y)
        case "sqrt":
            return _power(x, 0.5)
        case "pow":
            return Magnitude(degree=math.inf) if y.number is None else _power(x, y.number)
        case "clip" if all(map(_is_limit, operands[1:])):
            return _either(*operands[1:])
        case "minimum" if any(map(_is_limit, operands)) and _has_lower_limit(node):
            return _either(*filter(_is_limit, operands))
        case "clip" | "maximum" | "minimum":
            # A far limit, such as the highest float, leaves the value as it is.
            return _either(*([term for term in operands if term.origin or _is_limit(term)] or operands))
        case "where":
            # An exponential that its own argument selects, as in an ELU, is taken where it is small.
            return _either(*(_UNIT if math.isinf(z.degree) and z.origin is x.origin else z for z in operands[1:]))
    return _either(*operands)


def _has_lower_limit(node: Node) -> bool:
    return any(function_of(child) in ("relu", "maximum") for child in node.inputs)


def _of_map(node: Node, known: dict[Node, Magnitude]) -> Magnitude:
    formula, values = node.attrs, list[Magnitude]()
    for term in formula.terms:
        if term.op == "input":
            values.append(known[node.inputs[term.args[0]]])
        elif term.op == "constant":
            values.append(_literal(number_of(formula, term)))
        elif term.op == "cast":
            values.append(values[term.args[0]])
        else:
            values.append(_of_function(node, term.op, [values[index] for index in term.args]))
    return values[-1]


def _of_product(node: Node, factors: Sequence[Magnitude]) -> Magnitude:
    if is_attention(node):
        return _either(factors[2])
    product = reduce(_times, factors)
    is_square = product.degree > 1
    return _ACTIVATION if all(x.fits for x in factors) and not is_square else product


def _of_operation(node: Node, known: dict[Node, Magnitude]) -> Magnitude:
    primitive, inputs = node.primitive, [known[child] for child in node.inputs]
    if primitive is MAP:
        return _of_map(node, known)
    if primitive is PAD:
        return _either(inputs[0], _literal(float(decode(node.attrs.fill, node.spec.dtype))))
    if carried := carried_by(node) or node.inputs[: function_of(node) == "cast"]:
        return known[carried[0]] if len(carried) == 1 else _either(*(known[child] for child in carried))
    if not is_float(node.spec.dtype):
        return _POSITION
    if factors := factors_of(node):
        return _of_product(node, [known[child] for child in factors])
    if primitive in (SOFTMAX, STANDARDIZE, DIVIDE_BY_RMS):
        return _UNIT
    floats = [known[child] for child in node.inputs if is_float(child.spec.dtype)]
    result = _either(*floats) if floats else _UNIT
    if primitive in (REDUCE, SCAN, SCATTER, PUT) and node.attrs[0] in ("add", "multiply"):
        return result._replace(is_sum=True) if node.attrs[0] == "add" else Magnitude(degree=math.inf)
    return result


def _origin(node: Node, known: dict[Node, Magnitude]) -> Node | None:
    origins = {known[child].origin for child in node.inputs} - {None}
    makes_other_values = bool(factors_of(node)) or node.primitive in (SLICE, TAKE)
    return node if len(origins) > 1 or (origins and makes_other_values) else next(iter(origins), None)


def magnitudes(nodes: Sequence[Node], fed: Container[Node]) -> dict[Node, Magnitude]:
    """For nodes in order. What is `fed` counts as data even where an enclosing `jit` holds it as a constant."""
    known: dict[Node, Magnitude] = {}
    for node in nodes:
        dtype, origin = node.spec.dtype, _origin(node, known)
        if node.primitive is not None:
            magnitude = _of_operation(node, known)
        elif node.stored is not None and node not in fed:
            magnitude = _of_stored(node)
        else:
            magnitude, origin = _ACTIVATION if is_float(dtype) else _POSITION, node
        if dtype.itemsize == 1 and origin is not None:  # float16 holds these exactly
            magnitude = _UNIT if is_bool(dtype) else _ACTIVATION
        known[node] = magnitude._replace(origin=origin)
    return known
