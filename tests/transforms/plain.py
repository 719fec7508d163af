"""The transforms as Python's own loops, to compare with."""

import shadergrad as sg
from tests.support import assert_close


def _stacked(trees):
    return sg.tree_map(lambda *leaves: sg.stack(leaves), *trees)


def _rows(tree):
    return [sg.tree_map(lambda x, row=row: x[row], tree) for row in range(len(sg.tree_leaves(tree)[0]))]


def python_scan(f, carry, xs):
    ys = []
    for x in _rows(xs):
        carry, y = f(carry, x)
        ys.append(y)
    return carry, _stacked(ys)


def python_vmap(f):
    return lambda *args: _stacked([f(*row) for row in _rows(args)])


def assert_trees_close(actual, expected, tolerance=1e-5):
    assert len(sg.tree_leaves(actual)) == len(sg.tree_leaves(expected)) > 0
    sg.tree_map(lambda a, b: assert_close(a, b, tolerance), actual, expected)
