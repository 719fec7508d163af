"""A scope serves exactly the numbers for which the code would go the same way."""

import itertools
import operator
import random

import pytest

from shadergrad.core.sizes import Scope, greatest

COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge]
PRODUCTS = [lambda a, b: a, lambda a, b: a * b, lambda a, b: a * a, lambda a, b: greatest(a, 3) * b, operator.add]


def outcomes(questions, a, b):
    return [compare(product(a, b) * factor + 5, limit) for compare, product, factor, limit in questions]


@pytest.mark.parametrize("seed", range(40))
def test_comparisons_leave_exact_guards(seed):
    rng = random.Random(seed)
    questions = [
        (rng.choice(COMPARISONS), rng.choice(PRODUCTS), rng.choice([-3, -1, 1, 2, 7]), rng.randint(-25, 40))
        for _ in range(4)
    ]
    traced = [rng.randint(0, 8), rng.randint(0, 8)]
    scope = Scope(traced)
    expected = outcomes(questions, *scope.symbols)
    place = scope.place_of((scope.symbols[0] * 2, "kept", scope.symbols[1]))
    scope.close()
    evaluate = scope.evaluation(place)
    assert expected == outcomes(questions, *traced)
    for a, b in itertools.product(range(12), repeat=2):
        assert evaluate([a, b]) == ((a * 2, "kept", b) if outcomes(questions, a, b) == expected else None)
