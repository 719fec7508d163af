"""Products of half-precision operands with a float32 result, and the `autocast` option that asks for them."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from shadergrad.core.dtypes import DType, as_dtype, float32
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_trace
from shadergrad.core.options import autocasting, current_options
from shadergrad.core.spec import Spec, spec_of

# For each product, reduction and norm, the primitive with the same attributes whose factors are
# float16 or bfloat16, all of one type, and whose result is float32, unrounded. Only rewrites make these.
WIDENING: dict[Primitive, Primitive] = {}
_PLAIN: dict[Primitive | None, Primitive] = {}

_MOST_FACTORS = 3  # attention's fourth input, the mask, keeps its type


def _widening_rule(plain: Primitive, attrs: Hashable, *inputs: Spec) -> Spec:
    return spec_of(plain.rule(attrs, *inputs).shape, float32)


def _with_factors_as(dtype: DType, inputs: tuple[Tensor, ...]) -> list[Tensor]:
    return [x.astype(dtype) if place < _MOST_FACTORS else x for place, x in enumerate(inputs)]


def _in_single_precision(plain: Primitive, attrs: Hashable, *inputs: Tensor) -> Tensor:
    return apply(plain, attrs, *_with_factors_as(float32, inputs))


def with_widening(plain: Primitive) -> Primitive:
    """Give a primitive its widening form."""
    widening = Primitive(
        f"widening_{plain.name}", partial(_widening_rule, plain), decompose=partial(_in_single_precision, plain)
    )
    WIDENING[plain], _PLAIN[widening] = widening, plain
    return plain


def plain_form(primitive: Primitive | None) -> Primitive | None:
    return _PLAIN.get(primitive, primitive)


def is_widening(primitive: Primitive | None) -> bool:
    return primitive in _PLAIN


def form_for(plain: Primitive, factors: DType, result: DType) -> Primitive:
    return plain if factors == result else WIDENING[plain]


class Autocast(NamedTuple):
    """A product of float32 tensors that rounds its factors to `half`."""

    primitive: Primitive
    attrs: Any
    half: str

    @property
    def name(self) -> str:
        return self.primitive.name


def _decompose(autocast: Autocast, *inputs: Tensor) -> Tensor:
    return apply(WIDENING[autocast.primitive], autocast.attrs, *_with_factors_as(as_dtype(autocast.half), inputs))


def _gradients(g: Tensor, use: Application, wanted: Sequence[bool]) -> Sequence[Tensor | None]:
    """The product's own. Through the casts of the decomposition, it would be rounded after it was summed."""
    primitive, attrs, half = use.attrs
    use = use._replace(attrs=attrs)
    with autocasting(half):
        if primitive.gradients is not None:
            return primitive.gradients(g, use, wanted)  # type: ignore[no-any-return]
        return [primitive.gradient(g, use, index) if is_wanted else None for index, is_wanted in enumerate(wanted)]


def _as_product(rule: Any, use: Any) -> Any:
    """The product's own rule. What that applies is rounded too."""
    cast: Autocast = use.attrs
    if rule is None:
        return NotImplemented
    return rule(use._replace(attrs=cast.attrs, apply=lambda attrs, *x: apply(AUTOCAST, cast._replace(attrs=attrs), *x)))


AUTOCAST: Primitive = Primitive(
    "autocast",
    lambda cast, *inputs: cast.primitive.rule(cast.attrs, *inputs),
    decompose=_decompose,
    gradients=_gradients,
    tangent=lambda use: _as_product(use.attrs.primitive.tangent, use),
    batch=lambda use: _as_product(use.attrs.primitive.batch, use),
)


def rounding_for(dtype: DType) -> str | None:
    """The type that factors of this one are now rounded to. What passes and kernels multiply is never rounded."""
    half = current_options().autocast
    if half is None or dtype != float32:
        return None
    trace = current_trace()
    return None if trace and trace.is_rewrite else half


def apply_product(primitive: Primitive, attrs: Hashable, *inputs: Tensor) -> Tensor:
    """`apply`, under the `autocast` option."""
    if half := rounding_for(inputs[0].dtype):
        return apply(AUTOCAST, Autocast(primitive, attrs, half), *inputs)
    return apply(primitive, attrs, *inputs)
