"""Each primitive's batching rule against a Python loop, and its tangent rule against its gradient."""

import itertools
from functools import partial

import numpy as np
import pytest

import shadergrad as sg
import shadergrad.onnx  # it has a primitive too
from shadergrad.core.dtypes import is_inexact
from shadergrad.core.graph.primitive import PRIMITIVES
from shadergrad.ops.scalar_calls import call_scalar
from shadergrad.transforms.bodies import specs_of, trace_bodies
from tests.nn.reference import normal
from tests.onnx.building import in_turn
from tests.primitives.test_gradients import ELEMENTWISE, operands_of
from tests.support import assert_close, assert_same, using
from tests.transforms.rows import MADE_BY_PASSES, MAPPED_BY_A_LOOP, NEVER_TRANSFORMED, ROWS, WITHOUT_INPUTS

EXAMPLES = 3
CASES = [pytest.param(name, row, id=f"{name}-{n}") for name, rows in ROWS.items() for n, row in enumerate(rows)]
TOLERANCES = {"autocast": 2e-3, "stated_cast": 2e-3}  # they round derivatives to float16


def example(given, place, number):
    if isinstance(given, tuple):
        return sg.asarray(normal(*given, seed=10 * place + number))
    return sg.asarray(given * (1 + number / 2) if given.dtype == np.float32 else np.roll(given, number, -1))


def flat(function):
    return lambda *args: sg.tree_leaves(function(*args))


def check_batching(function, given, choices, wrap=lambda f: f):
    examples = [[example(item, place, number) for number in range(EXAMPLES)] for place, item in enumerate(given)]
    for axes in choices:
        each = [own if axis == 0 else own[:1] * EXAMPLES for own, axis in zip(examples, axes, strict=True)]
        looped = zip(*map(function, *each), strict=True)
        mapped = wrap(sg.vmap(function, axes))(
            *(sg.stack(x) if axis == 0 else x[0] for x, axis in zip(each, axes, strict=True))
        )
        for actual, parts in zip(mapped, looped, strict=True):
            expected = np.stack([part.numpy() for part in parts])
            assert actual.dtype == expected.dtype
            (assert_close if is_inexact(actual.dtype) else assert_same)(actual, expected)


def like(x, seed):
    values = normal(2, *x.shape, seed=seed)
    return sg.asarray(values[0] + 1j * values[1] if x.dtype == sg.complex64 else values[0], dtype=x.dtype)


def pairing(these, those):
    """The sum of all products, and of their sizes, which bounds its rounding."""
    products = [(a.numpy().astype(complex) * b.numpy()).real for a, b in zip(these, those, strict=True)]
    return sum(x.sum() for x in products), sum(np.abs(x).sum() for x in products)


def check_tangents(name, function, args, choices, wrap=lambda f: f):
    """A tangent rule is right if it is the gradient's transpose: `g . (J t) == (g J) . t` for any g and t."""
    for places in choices:

        def of_some(*floats, places=places):
            chosen = dict(zip(places, floats, strict=True))
            return [y for y in function(*(chosen.get(at, x) for at, x in enumerate(args))) if is_inexact(y.dtype)]

        primals = [args[place] for place in places]
        tangents = [like(x, 50 + place) for place, x in enumerate(primals)]
        values, forward = wrap(partial(sg.jvp, of_some))(primals, tangents)
        assert specs_of(forward) == specs_of(values)
        gradients = [like(y, 70 + place) for place, y in enumerate(values)]
        if name == "while_loop":  # it has no gradient, so a central difference stands in
            ends = [of_some(*(x + t * step for x, t in zip(primals, tangents, strict=True))) for step in (1e-3, -1e-3)]
            assert_close(forward[0], (ends[0][0] - ends[1][0]) / 2e-3, 2e-3)
            continue
        (ours, size), (theirs, _) = (
            pairing(gradients, forward),
            pairing(sg.vjp(of_some, *primals)[1](gradients), tangents),
        )
        assert abs(ours - theirs) <= TOLERANCES.get(name, 1e-5) * size


def floats_among(args):
    return [place for place, x in enumerate(args) if is_inexact(x.dtype)]


def test_every_primitive_has_a_row():
    names = {name for name in PRIMITIVES if not name.startswith("widening_")}
    assert names - NEVER_TRANSFORMED - WITHOUT_INPUTS == set(ROWS), "see tests/transforms/rows.py"


def test_every_primitive_has_a_batching_rule_or_a_decomposition():
    assert {name for name in ROWS if not (PRIMITIVES[name].batch or PRIMITIVES[name].decompose)} == MAPPED_BY_A_LOOP


@pytest.mark.parametrize(("name", "row"), CASES)
def test_rules_for_each_choice_of_arguments(on_cpu, name, row):
    function, given = flat(row[0]), row[1:]
    args = [example(item, place, 0) for place, item in enumerate(given)]
    body = trace_bodies([function], specs_of(args), args[0].device, derivatives=1).body
    held = {step.primitive.name for step in body.steps}
    assert name in held and held <= {*ROWS, *WITHOUT_INPUTS}
    check_batching(function, given, [axes for axes in itertools.product((0, None), repeat=len(given)) if 0 in axes])
    floats = floats_among(args)
    check_tangents(name, function, args, {*((place,) for place in floats), tuple(floats)} - {()})


@pytest.mark.slow
@pytest.mark.parametrize(("gpu", "name"), in_turn(ROWS))
def test_rules_on_a_gpu(gpu, name):
    """Not strictly: what a backend has no kernel for is the same with and without a transform."""
    with using(gpu, strict=False):
        function, given = flat(ROWS[name][0][0]), ROWS[name][0][1:]
        args = [example(item, place, 0) for place, item in enumerate(given)]
        check_batching(function, given, [(0,) * len(given)])
        check_tangents(name, function, args, {tuple(floats_among(args))} - {()})


@pytest.mark.slow
@pytest.mark.parametrize("name", MADE_BY_PASSES)
def test_transforms_of_what_a_pass_would_join(name):
    function, *given = MADE_BY_PASSES[name]
    with using("webgpu"):
        args = [example(item, place, 0) for place, item in enumerate(given)]
        assert name in sg.jit(function).graph(*args)
        choices = [(0,) * len(given), (0, *[None] * (len(given) - 1))]
        check_batching(flat(function), given, choices, sg.jit)
        check_tangents(name, flat(function), args, [floats_among(args)], sg.jit)


@pytest.mark.parametrize("name", [*ELEMENTWISE, "clip"])
def test_tangents_of_the_scalar_table(on_cpu, name):
    operands = [normal(3, 4), normal(4) - 0.5, normal(3, 1) + 0.5] if name == "clip" else operands_of(name)
    args = list(map(sg.asarray, operands))
    check_tangents(name, lambda *x: [call_scalar(name, *x)], args, [(place,) for place in range(len(args))])
