"""Find GELU, hard-swish, layer and RMS norm, softmax and attention where they are written out in simpler operations.

A match needs the usual constants to the precision of their type, so that results change by rounding alone. What
replaces it keeps its intermediate values in at least single precision.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from shadergrad.core.dtypes import DType, float32, float_info, is_float, is_half, promote
from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Graph, Node, is_read_once, reshaped, unreshaped
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import find_kernel
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import derived, is_same
from shadergrad.core.spec import spec_of
from shadergrad.primitives.attention import ATTENTION
from shadergrad.primitives.autocast import AUTOCAST
from shadergrad.primitives.elementwise import MAP, number_of, widened
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.normalization import DIVIDE_BY_RMS, SOFTMAX, STANDARDIZE
from shadergrad.primitives.reductions import REDUCE, kept_shape
from shadergrad.primitives.statistics import centred

Operand: TypeAlias = Node | float

_MAX_FACTORS = 6  # how far a product is followed, so that a long chain isn't walked once for each link
_MOST_GAIN = 2.0**10  # of constant factors: past it, the order in which they apply may decide what overflows


def _operand(node: Node) -> Operand:
    """The number that a constant of one element holds, else the node."""
    if node.is_constant and node.spec.size == 1 and is_float(node.spec.dtype):
        source = unreshaped(node)
        if source.primitive is MAP and [term.op for term in source.attrs.terms] == ["constant"]:
            return number_of(source.attrs, source.attrs.terms[0])  # type: ignore[no-any-return]
        if source.stored is not None and (host := source.stored.storage.host) is not None:
            return float(host.item())
    return node


def _arguments(node: Operand, name: str) -> list[Operand]:
    """The operands if `node` is that one elementwise function, else nothing."""
    if not isinstance(node, Node) or node.primitive is not MAP or node.attrs.terms[-1].op != name:
        return []
    formula = node.attrs
    terms = [formula.terms[index] for index in formula.terms[-1].args]
    numbers = terms[1:] if name == "where" else terms
    if any(term.op not in ("input", "constant") for term in terms) or not all(is_float(x.dtype) for x in numbers):
        return []
    return [_operand(node.inputs[t.args[0]]) if t.op == "input" else number_of(formula, t) for t in terms]


def _product(node: Operand) -> tuple[float, list[Node]]:
    """`node` as a number times some factors. Several numbers are merged only if all are moderate."""
    numbers, factors, pending, splits = [], [], [node], 0
    while pending:
        item = pending.pop()
        if isinstance(item, float):
            numbers.append(item)
        elif splits < _MAX_FACTORS and (both := _two_factors(item)):
            pending += both
            splits += 1
        else:
            factors.append(item)
    if len(numbers) > 1 and isinstance(node, Node) and not _are_moderate(numbers):
        return 1.0, [node]
    return math.prod(numbers, start=1.0), factors


def _two_factors(node: Node) -> list[Operand]:
    if (both := _arguments(node, "divide")) and isinstance(both[1], float) and both[1]:
        return [both[0], 1 / both[1]]
    return _arguments(node, "multiply")


def _gain(*numbers: float) -> float:
    return math.prod(max(abs(x), 1 / abs(x)) if x else math.inf for x in numbers)


def _are_moderate(numbers: Iterable[float]) -> bool:
    return bool(derived(_gain, *numbers) <= _MOST_GAIN)


def _shifted(node: Operand) -> tuple[Operand, float]:
    """`node` as something plus a number."""
    for rest, shift in (both, both[::-1]) if (both := _arguments(node, "add")) else ():
        if isinstance(shift, float):
            return rest, shift
    return node, 0.0


def _is_close(a: float, b: float, tolerance: float) -> bool:
    return math.isclose(a, b, rel_tol=tolerance)


def _near(node: Node, *pairs: tuple[Operand, float]) -> bool:
    """Exporters print single-precision constants to seven digits. Half precision has no digit to spare."""
    tolerance = float(float_info(node.spec.dtype).eps) * (1 if is_half(node.spec.dtype) else 4)
    return all(isinstance(found, float) and derived(_is_close, found, wanted, tolerance) for found, wanted in pairs)


def _gated(node: Node) -> Tensor | None:
    """GELU and hard-swish: `x` times a function of `x`."""
    coefficient, factors = _product(node)
    for x, gate in (factors, factors[::-1]) if len(factors) == 2 else ():
        inner, one = _shifted(gate)
        if argument := _arguments(inner, "erf"):
            slope, rest = _product(argument[0])
            # Far below zero the gate is `one - 1`, so any error in `one` would grow with `x`.
            if rest == [x] and one == 1 and _near(node, (coefficient, 0.5), (slope, math.sqrt(0.5))):
                return xp.nn.gelu(Tensor(x))
        if clipped := _arguments(gate, "clip"):
            inner, shift = _shifted(clipped[0])
            (slope, rest), top = _product(inner), 1 / coefficient if coefficient > 0 else math.nan
            pairs = (clipped[1], 0), (clipped[2], top), (slope, top / 6), (shift, top / 2)
            if rest == [x] and _are_moderate([top]) and _near(node, *pairs):
                return Tensor(x) * xp.clip(Tensor(x) * (1 / 6) + 0.5, 0, 1)
    return None


def _uncast(node: Operand, dtype: DType) -> Operand:
    """Only past casts between the result's `dtype` and float32, which is what the replacement computes in."""
    inner = _arguments(node, "cast")
    if isinstance(node, Node) and inner and isinstance(inner[0], Node):
        return inner[0] if {node.spec.dtype, inner[0].spec.dtype} == {dtype, promote(dtype, float32)} else node
    return node


def _reduced(node: Operand, scalar: str) -> tuple[Node | None, int]:
    """The tensor and axis if `node` reduces one axis with that function, and keeps the axis."""
    if isinstance(node, Node) and (source := unreshaped(node)).primitive is REDUCE:
        (x,), (name, axes) = source.inputs, source.attrs[:2]
        if name == scalar and len(axes) == 1 and node.spec.shape == kept_shape(x.spec.shape, axes):
            return x, axes[0]
    return None, -1


def _averaged(node: Operand, dtype: DType) -> Operand | None:
    """What `node` is the mean of along the last axis."""
    coefficient, factors = _product(_uncast(node, dtype))
    x, axis = _reduced(factors[0], "add") if len(factors) == 1 else (None, -1)
    if x is None or axis != len(x.spec.shape) - 1 or not _near(x, (coefficient * x.spec.shape[axis], 1)):
        return None
    return _uncast(x, dtype)


def _centred(node: Operand, dtype: DType) -> Node | None:
    """`x` if `node` is `x` minus its mean."""
    both = _arguments(_uncast(node, dtype), "subtract")
    x = _uncast(both[0], dtype) if both else None
    return x if isinstance(x, Node) and _averaged(both[1], dtype) is x else None


def _squared(node: Operand | None) -> list[Operand]:
    if node is None:
        return []
    power = _arguments(node, "pow")
    return [power[0]] * 2 if power[1:] == [2.0] else _arguments(node, "multiply")


def _quotients(node: Node) -> list[list[Operand]]:
    """The ways to read `node` as a numerator and a denominator."""
    if both := _arguments(node, "divide"):
        return [both]
    orders = (both, both[::-1]) if (both := _arguments(node, "multiply")) else ()
    return [[a, inverse[1]] for a, b in orders if (inverse := _arguments(b, "divide"))[:1] == [1.0]]


def _normalised(node: Node) -> Tensor | None:
    dtype = node.spec.dtype
    for numerator, denominator in _quotients(node):
        if (root := _arguments(denominator, "sqrt")) and (x := _centred(numerator, dtype)):
            variance, epsilon = _shifted(root[0])
            factors = _squared(_averaged(variance, dtype))
            if 0 <= epsilon < math.inf and [_centred(factor, dtype) for factor in factors] == [x, x]:
                return apply(STANDARDIZE, epsilon, Tensor(x))
        if root and isinstance(numerator, Node) and numerator.spec == node.spec:
            mean_square, epsilon = _shifted(root[0])
            factors = [_uncast(factor, dtype) for factor in _squared(_averaged(mean_square, dtype))]
            if 0 < epsilon < math.inf and factors == [_uncast(numerator, dtype)] * 2:
                return apply(DIVIDE_BY_RMS, epsilon, Tensor(numerator))
        summed, axis = _reduced(denominator, "add")
        # Without the maximum taken off it would overflow where softmax doesn't, and that is not rounding.
        if summed is numerator and (exponent := _arguments(numerator, "exp")):
            both = _arguments(exponent[0], "subtract")
            if both and isinstance(both[0], Node) and _reduced(both[1], "maximum") == (both[0], axis):
                return apply(SOFTMAX, axis, Tensor(both[0]))
    return None


def _unscaled(node: Node) -> tuple[float, Node]:
    """`node` as a number times a tensor of its size, which is in the shape it had before any reshape."""
    coefficient, factors = _product(unreshaped(node))
    if len(factors) == 1 and factors[0].spec.size == node.spec.size and _are_moderate([coefficient]):
        return coefficient, unreshaped(factors[0])
    return 1.0, unreshaped(node)


def _is_matmul(node: Node) -> bool:
    return (node.attrs.primitive if node.primitive is AUTOCAST else node.primitive) is MATMUL


def _as_masked(total: Node) -> Iterator[tuple[Node, Operand]]:
    """Each way to read a sum as a tensor of its own shape plus something."""
    both = _arguments(total, "add")
    for scores, mask in (both, both[::-1]) if both else ():
        if isinstance(scores, Node) and scores.spec == total.spec and (isinstance(mask, Node) or mask == 0):
            yield scores, mask


def _masked_scores(total: Node) -> Iterator[tuple[Node, list[Node]]]:
    """Each way to read `total` as scores plus masks that broadcast to it: at most a bias, and then one more."""
    yield total, []
    for biased, mask in _as_masked(total):
        masks = [mask] if isinstance(mask, Node) else []
        yield biased, masks
        for scores, bias in _as_masked(unreshaped(biased)):
            if isinstance(bias, Node):
                rank = len(list(itertools.dropwhile(lambda size: is_same(size, 1), bias.spec.shape)))
                if rank and is_same(scores.spec.shape[-rank:], total.spec.shape[-rank:]):  # a reshape kept its axes
                    yield scores, [reshaped(bias, bias.spec.shape[-rank:]), *masks]


def _attention(node: Node, target: Target) -> Tensor | None:
    weights, v = node.inputs
    softmax = unreshaped(weights)
    shape = softmax.spec.shape
    if softmax.primitive is not SOFTMAX or softmax.attrs != len(shape) - 1 or shape[-2:] != weights.spec.shape[1:]:
        return None
    total = unreshaped(softmax.inputs[0])
    total = total if is_same(total.spec.shape[-2:], shape[-2:]) else softmax.inputs[0]
    for scores, masks in _masked_scores(total):
        scale, product = _unscaled(scores)
        if not _is_matmul(product) or product.attrs != node.attrs or product.spec != weights.spec:
            continue
        if len({operand.spec.shape[0] for operand in (*product.inputs, v)}) > 1:
            return None
        rounds = node.primitive is AUTOCAST  # then without its scale, a factor might overflow
        (q_scale, q), (k_scale, k) = ((1.0, unreshaped(x)) if rounds else _unscaled(x) for x in product.inputs)
        batch, depth, keys = product.inputs[1].spec.shape
        # Transposed in its own shape, so that `simplify` merges this with the transpose that made it.
        columns = Tensor(k) if k.spec.shape[-2:] == (depth, keys) else Tensor(k).reshape(batch, depth, keys)
        inputs = [Tensor(q).reshape(product.inputs[0].spec.shape), columns.mT.reshape(batch, keys, depth), Tensor(v)]
        if masks:
            mask = Tensor(masks[0]) if len(masks) == 1 else xp.add(*(widened(Tensor(x)) for x in masks))
            last = (1, 1, *mask.shape)[-2:]
            spread = mask if mask.size == math.prod(last) else xp.broadcast_to(mask, total.spec.shape[:-2] + last)
            inputs.append(spread.reshape(-1, *last))
        scale *= q_scale * k_scale
        specs = tuple(spec_of(x.shape, x.dtype) for x in inputs)
        # Without a kernel of its own it would be taken apart again, with one transpose more.
        if not find_kernel(ATTENTION, scale, specs, node.spec, target):
            return None
        if rounds:
            return apply(AUTOCAST, node.attrs._replace(primitive=ATTENTION, attrs=scale), *inputs)
        return apply(ATTENTION, scale, *inputs)
    return None


def _before_nan_guard(weights: Node) -> Node | None:
    """The softmax in `where(isnan(softmax), 0, softmax)`, which is how PyTorch exports attention."""
    choice = _arguments(unreshaped(weights), "where")
    if not choice or not isinstance(softmax := choice[2], Node) or softmax.primitive is not SOFTMAX:
        return None
    test = _arguments(choice[0], "isnan")
    is_zero = isinstance(choice[1], float) and choice[1] == 0
    return softmax if is_zero and test and test[0] is softmax and softmax.spec.size == weights.spec.size else None


def _guarded_attention(node: Node, softmax: Node, target: Target) -> Tensor | None:
    weights, v = node.inputs
    plain = Node(weights.spec, node.device, RESHAPE, weights.spec.shape, (softmax,))
    y = _attention(node.with_inputs((plain, v)), target)
    # A row of NaN weights gives zeros, except in the columns where the values themselves aren't finite.
    return None if y is None else xp.where(xp.isnan(y), (Tensor(v) * 0).sum(1, keepdims=True), y)


def _deviation(node: Operand) -> tuple[Node, tuple[int, ...]] | None:
    """`x` and the axes if `node` is `x` minus its mean over them."""
    if not isinstance(node, Node) or not (both := _arguments(node, "subtract")):
        return None
    x, (coefficient, factors) = both[0], _product(_uncast(both[1], node.spec.dtype))
    if not isinstance(x, Node) or len(factors) != 1 or (total := unreshaped(factors[0])).primitive is not REDUCE:
        return None
    (summed,), (name, axes) = total.inputs, total.attrs
    is_sum_of_x = name == "add" and x.spec == node.spec and x in (summed, _uncast(summed, x.spec.dtype))
    if not is_sum_of_x or factors[0].spec.shape != kept_shape(x.spec.shape, axes):
        return None
    return (x, axes) if _near(summed, (coefficient * math.prod(x.spec.shape[axis] for axis in axes), 1)) else None


def _before_cast(node: Operand) -> Operand:
    return inner[0] if (inner := _arguments(node, "cast")) else node


def _with_exact_deviations(graph: Graph) -> Graph:
    """For a norm in any other spelling, or over other axes: it too divides the mean's rounding by a deviation."""
    nodes, squared = graph.nodes(), set()
    for node in nodes if any(node.primitive is REDUCE for node in nodes) else ():
        if factors := _squared(node):
            first, second = (_deviation(_before_cast(factor)) for factor in factors)
            if first and first == second:
                squared.add(first)

    def rule(node: Node, original: Node) -> Tensor | None:
        if _deviation(original) in squared and (found := _deviation(node)):
            return centred(widened(Tensor(found[0])), found[1]).astype(node.spec.dtype)
        return None

    return rewrite(graph, rule) if squared else graph


def recognise(graph: Graph, target: Target) -> Graph:
    uses: Counter[Node] = Counter()

    def has_private_weights(product: Node) -> bool:
        """Attention never stores its weights, so it saves nothing if they are wanted elsewhere."""
        if not uses:
            uses.update(graph.use_counts())
        return is_read_once(product.inputs[0], uses)

    def rule(node: Node, original: Node) -> Tensor | None:
        if not is_float(node.spec.dtype) or not node.spec.size:
            return None
        found = None
        if node.primitive is MAP and node.attrs.terms[-1].op in ("multiply", "divide"):
            found = _normalised(node)
            found = _gated(node) if found is None else found
        elif _is_matmul(node) and unreshaped(node.inputs[0]).primitive is SOFTMAX:
            found = _attention(node, target) if has_private_weights(original) else None
        elif _is_matmul(node) and (softmax := _before_nan_guard(node.inputs[0])):
            found = _guarded_attention(node, softmax, target) if has_private_weights(original) else None
        return found if found is not None and (found.shape, found.dtype) == node.spec else None

    return _with_exact_deviations(rewrite(graph, rule))
