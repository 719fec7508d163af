"""`scan`, `while_loop`, `fori_loop`, `cond` and `checkpoint`, over nested containers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from shadergrad.core.dtypes import bool_, int32, is_integer, promote, promote_with_number
from shadergrad.core.engine import apply, apply_several
from shadergrad.core.graph.bodies import Body, Branch
from shadergrad.core.graph.late_float import LATE_TYPES, LateFloat, is_known_number
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.runtime.device import Device
from shadergrad.core.sizes import as_int, greatest
from shadergrad.core.spec import Spec
from shadergrad.ops.transfer import asarray
from shadergrad.transforms import trees
from shadergrad.transforms.bodies import Traced, derivatives_ahead, device_for, evaluate, specs_of, trace_bodies
from shadergrad.transforms.control.branching import CHECKPOINT, COND
from shadergrad.transforms.control.marks import split
from shadergrad.transforms.control.repeating import WHILE, While
from shadergrad.transforms.control.scanning import Loop, apply_loop, row_of
from shadergrad.transforms.layouts import Layout, at, is_number, tensor_of


def _require_functions(operation: str, *functions: Any) -> None:
    for function in functions:
        if not callable(function):
            raise TypeError(f"{operation}: expected a function, got {type(function).__name__}")


def _device_of(*given: Any) -> Device:
    return device_for([leaf for leaf in trees.flatten(given)[0] if isinstance(leaf, Tensor)])


def _fitting(leaf: Any, spec: Spec, device: Device) -> Tensor:
    """A Python number gets the type of `spec`, if arithmetic with such a tensor would give it that."""
    if not is_number(leaf):
        return tensor_of(leaf, device)
    kind = LATE_TYPES.get(type(leaf)) or next(cls for cls in (bool, int, float, complex) if isinstance(leaf, cls))
    return tensor_of(leaf, device, promote_with_number(spec.dtype, kind))


class _Retyped(Exception):
    """A number among a loop's initial values has got another type, so the body is traced again."""


class _Carry:
    """The values that a loop hands from step to step."""

    def __init__(self, operation: str, tree: Any, device: Device) -> None:
        self._operation, self._device = operation, device
        self.layout = Layout.of(tree)
        self.tensors = [tensor_of(leaf, device) for leaf in self.layout.data]
        self._is_weak = [is_number(leaf) for leaf in self.layout.data]

    def following(self, tree: Any) -> list[Tensor]:
        """What the body returned, checked."""
        complaint = f"{self._operation}: the carried values that the body takes and returns differ"
        specs = specs_of(self.tensors)
        new = [_fitting(y, x, self._device) for y, x in zip(self.layout.data_in(tree, complaint), specs, strict=True)]
        retyped = [place for place, y in enumerate(new) if self._is_weak[place] and y.dtype != specs[place].dtype]
        if retyped:
            raise _Retyped({place: new[place]._value.spec for place in retyped})
        for y, spec, path in zip(new, specs, self.layout.paths, strict=True):
            if y._value.spec != spec:
                raise TypeError(f"{complaint}{at(path)}: {spec} and {y._value.spec}")
        return new

    def trace(self, functions: Sequence[Callable[..., Sequence[Tensor]]], rows: Sequence[Spec] = ()) -> Traced:
        while True:
            try:
                return trace_bodies(functions, [*specs_of(self.tensors), *rows], self._device)
            except _Retyped as retyped:
                for place, spec in retyped.args[0].items():
                    self.tensors[place] = _fitting(self.layout.data[place], spec, self._device)
                    self._is_weak[place] = False


def _with_state_carried(body: Body, carried: int, scanned: int, state: int) -> Body:
    """The body with its state right after the carried values, among its inputs and its outputs."""
    first, rows, assigned, closed = split(range(len(body.inputs)), carried, scanned, state)
    order = [*first, *assigned, *rows, *closed]
    number = {old: new for new, old in enumerate(order)}
    steps = tuple(step._replace(operands=tuple(number.get(x, x) for x in step.operands)) for step in body.steps)
    first, rows, assigned = split(range(len(body.results)), carried, len(body.results) - carried - state)
    outputs = [*first, *assigned, *rows]
    results = tuple(number.get(body.results[place], body.results[place]) for place in outputs)
    return Body(
        tuple(body.inputs[old] for old in order), steps, results, tuple(body.outputs[place] for place in outputs)
    )


def _length(length: Any, scanned: Sequence[Tensor], paths: Sequence[str]) -> int:
    lengths = {} if length is None else {"length": as_int(length)}
    for x, path in zip(scanned, paths, strict=True):
        if not x.ndim:
            raise ValueError(f"scan: xs has a value without axes{at(path)}")
        lengths[f"xs{at(path)}"] = x.shape[0]
    if not lengths:
        raise ValueError("scan: give xs or length")
    first, *others = lengths.values()
    if first < 0 or any(other != first for other in others):
        raise ValueError(f"scan: there must be one length, not below 0, and there are {lengths}")
    return first


def _scan(operation: str, f: Callable[..., Any], init: Any, xs: Any, length: Any, reverse: bool) -> tuple[Any, Any]:
    device = _device_of(init, xs)
    carry, given, stacked = _Carry(operation, init, device), Layout.of(xs), list[Layout]()
    scanned = [tensor_of(x, device) for x in given.data]
    length, count = _length(length, scanned, given.paths), len(carry.tensors)

    def step(*inputs: Tensor) -> list[Tensor]:
        pair = f(carry.layout.build(inputs[:count]), given.build(inputs[count:]))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("scan: the function must return a pair (carry, y), where y may be None")
        stacked[:] = [Layout.of(pair[1])]
        return [*carry.following(pair[0]), *(tensor_of(y, device) for y in stacked[0].data)]

    traced = carry.trace([step], [row_of(x) for x in scanned])
    traced.check(scanned, first=count)
    state = len(traced.state)
    body = _with_state_carried(traced.body, count, len(scanned), state) if state else traced.body
    loop = Loop(body, length, count + state, len(scanned), bool(reverse))
    final, assigned, stacks = split(
        apply_loop(loop, *carry.tensors, *traced.state, *scanned, *traced.closed), count, state
    )
    traced.finish(assigned)
    return carry.layout.build(final), stacked[0].build(stacks)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """`carry, y = f(carry, x)` for each `x` along the first axis of `xs`, as in `jax.lax`. Gives the last carry and
    the stacked `y`s.

    `f` is traced once, and must keep the carry's structure, shapes and types. With `reverse` it starts at the end, and
    each `y` still stands at the place of its `x`. `unroll` has no effect: short bodies are unrolled anyway.

    >>> total, before = sg.scan(lambda total, x: (total + x, total), 0.0, sg.asarray([1.0, 2.0, 3.0]))
    >>> total.item(), before.tolist()
    (6.0, [0.0, 1.0, 3.0])
    """
    _require_functions("scan", f)
    return _scan("scan", f, init, xs, length, reverse)


def _as_flag(operation: str, value: Any, device: Device) -> Tensor:
    layout = Layout.of(value)
    flag = tensor_of(value, device) if layout.paths == [""] else None
    if flag is None or flag.ndim:
        kind = type(value).__name__ if flag is None else flag._value.spec
        raise TypeError(f"{operation}: the condition must be one bool or number, without axes, not {kind}")
    return flag if flag.dtype == bool_ else flag != 0


def repeat_while(
    operation: str, test: Callable[[Any], Any], step: Callable[[Any], Any], init: Any, limit: int | None = None
) -> Any:
    device = _device_of(init)
    carry = _Carry(operation, init, device)
    traced = carry.trace([
        lambda *carried: [_as_flag(operation, test(carry.layout.build(carried)), device)],
        lambda *carried: carry.following(step(carry.layout.build(carried))),
    ])  # fmt: skip
    (testing, body), count = traced.bodies, len(carry.tensors)
    if testing.results[1:] != tuple(range(count, count + len(traced.state))):
        raise TypeError(f"{operation}: the condition must not assign to a tensor")
    if not body.outputs:
        raise ValueError(f"{operation}: it carries no value, so its condition can never change")
    loop = While(testing._replace(results=testing.results[:1], outputs=testing.outputs[:1]), body, limit)
    return carry.layout.build(traced.finish(apply_several(WHILE, loop, *carry.tensors, *traced.state, *traced.closed)))


def while_loop(cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any) -> Any:
    """`value = body_fun(value)` for as long as `cond_fun(value)` holds, as in `jax.lax`.

    Each step reads one flag back from the device. It has tangents, but no gradient: use `scan` for that.

    >>> sg.while_loop(lambda x: x < 100, lambda x: x * 3, 1).item()
    243
    """
    _require_functions("while_loop", cond_fun, body_fun)
    return repeat_while("while_loop", cond_fun, body_fun, init_val)


def fori_loop(
    lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any, *, unroll: int | bool | None = None
) -> Any:
    """`value = body_fun(i, value)` for each `i` from `lower` up to `upper`, as in `jax.lax`. `i` is a tensor.

    With ints as bounds it is a `scan`. With a tensor it is a `while_loop`, and so has no gradient.

    >>> sg.fori_loop(1, 5, lambda i, product: product * i, 1).item()
    24
    """
    _require_functions("fori_loop", body_fun)
    device = _device_of(init_val, lower, upper)
    bounds = [tensor_of(bound, device) if Layout.of(bound).paths == [""] else None for bound in (lower, upper)]
    first, end = bounds
    if first is None or end is None or any(x.ndim or not is_integer(x.dtype) for x in (first, end)):
        raise TypeError(f"fori_loop: the bounds must be integers, not {lower!r} and {upper!r}")
    if any(isinstance(bound, Tensor | LateFloat) for bound in (lower, upper)):
        start = (first.astype(promote(first.dtype, end.dtype)), init_val)
        return repeat_while(
            "fori_loop", lambda pair: pair[0] < end, lambda pair: (pair[0] + 1, body_fun(*pair)), start
        )[1]
    count = greatest(0, as_int(upper) - as_int(lower))
    start = (asarray(first, dtype=int32), init_val)
    return _scan("fori_loop", lambda pair, _: ((pair[0] + 1, body_fun(*pair)), None), start, None, count, False)[0][1]


_NO_OPERAND: Any = object()


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any, operand: Any = _NO_OPERAND
) -> Any:
    """`true_fun(*operands)` if `pred` holds, else `false_fun(*operands)`, as in `jax.lax`.

    Both are traced, and must give the same structure, shapes and types. `pred` is read back, and only one runs. Under
    `vmap` of `pred`, both run.

    >>> sg.cond(sg.asarray(3) > 2, lambda x: x + 1, lambda x: x - 1, sg.asarray(10)).item()
    11
    """
    _require_functions("cond", true_fun, false_fun)
    if operand is not _NO_OPERAND:
        if operands:
            raise TypeError("cond: give the operands by position or as `operand`, not both")
        operands = (operand,)
    device, given = _device_of(pred, operands), Layout.of(operands)
    flag, inputs = _as_flag("cond", pred, device), [tensor_of(x, device) for x in given.data]
    layouts: list[Layout] = []
    wanted: list[Spec] = []  # the types for the numbers among the first branch's results

    def if_true(*stand_ins: Tensor) -> list[Tensor]:
        layouts[:] = [Layout.of(true_fun(*given.build(stand_ins)))]
        if wanted:
            return [_fitting(y, spec, device) for y, spec in zip(layouts[0].data, wanted, strict=True)]
        return [tensor_of(y, device) for y in layouts[0].data]

    def if_false(*stand_ins: Tensor) -> list[Tensor]:
        data = layouts[0].data_in(false_fun(*given.build(stand_ins)), "cond: the branches' results differ")
        others = (
            _fitting(y, wanted[place], device) if wanted else tensor_of(y, device)
            for place, y in enumerate(layouts[0].data)
        )
        return [_fitting(y, other._value.spec, device) for y, other in zip(data, others, strict=True)]

    traced = trace_bodies([if_true, if_false], specs_of(inputs), device)
    if traced.bodies[0].outputs != traced.bodies[1].outputs and any(map(is_number, layouts[0].data)):
        wanted += traced.bodies[1].outputs[: len(layouts[0].paths)]
        traced = trace_bodies([if_true, if_false], specs_of(inputs), device)
    (layout,), (true_body, false_body) = layouts, traced.bodies
    for a, b, path in zip(true_body.outputs, false_body.outputs, layout.paths, strict=False):
        if a != b:
            raise TypeError(f"cond: the branches' results differ{at(path)}: {a} and {b}")
    inputs += [*traced.state, *traced.closed]
    if is_known_number(pred) or not true_body.outputs:
        outputs = evaluate(true_body if is_known_number(pred) and pred else false_body, inputs)
    else:
        outputs = apply_several(COND, Branch((false_body, true_body)), flag, *inputs)
    return layout.build(traced.finish(outputs))


def checkpoint(
    fun: Callable[..., Any], *, prevent_cse: bool = True, static_argnums: int | Sequence[int] = ()
) -> Callable[..., Any]:
    """`fun`, whose inner values are computed again for its gradient instead of being kept, as in JAX.

    Whatever isn't a tensor is static already, and `prevent_cse` always holds.

    >>> sg.grad(sg.checkpoint(lambda x: x**3))(2.0).item()
    12.0
    """
    _require_functions("checkpoint", fun)

    @functools.wraps(fun, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if not derivatives_ahead():
            return fun(*args, **kwargs)
        results: list[trees.Parts] = []

        def run() -> list[Tensor]:
            results.append(trees.take_apart(fun(*args, **kwargs)))
            return [y for y in results[0].leaves if isinstance(y, Tensor)]

        device = _device_of(args, kwargs)
        traced = trace_bodies([run], [], device)
        branch, operands = Branch((traced.body,)), (*traced.state, *traced.closed)
        outputs = iter(
            traced.finish(list(apply(CHECKPOINT, branch, *operands, device=device)) if traced.body.outputs else [])
        )
        return trees.with_leaves(
            results[0], [next(outputs) if isinstance(y, Tensor) else y for y in results[0].leaves]
        )[0]

    return checkpointed
