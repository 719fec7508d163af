"""`jit(f)` and `grad(f)` do to their arguments and to captured modules what `f` does, or say that they can't."""

import collections
import contextvars
import copy
import dataclasses
import gc
import pickle
import random
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import shadergrad as sg
from shadergrad import nn
from shadergrad.transforms.advice import MANY_TRACES
from shadergrad.transforms.trees import named_leaves
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("error")
OFFSET = None


class Box(nn.Module):
    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)


def one(value=1.0):
    return sg.asarray([value])


def numbers(tree):
    return sg.tree_map(lambda x: x.tolist() if isinstance(x, sg.Tensor) else x, tree)


def traced(function):
    """The function under jit, and a list that grows with each trace."""
    traces = []

    def counted(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return sg.jit(counted), traces


def under_grad(function):
    """The function, called through `grad` by its first argument."""
    return lambda first, *rest: sg.grad(lambda x: (sg.zeros(()), function(x, *rest)), has_aux=True)(first)[1]


WRAPPERS = {
    "passed": sg.jit,
    "captured": lambda f: (lambda cache: lambda m: cache.setdefault(id(m), sg.jit(lambda: f(m)))())({}),
    "nested": lambda f: sg.jit(lambda m: sg.jit(f)(m)),
    "grad": under_grad,
    "jit of grad": lambda f: sg.jit(under_grad(f)),
    "grad of grad": lambda f: under_grad(under_grad(f)),
    "captured under grad": lambda f: WRAPPERS["captured"](under_grad(f)),
}


def rebinds(m):
    m.n = m.n + 1
    return m.n * 1


def rebinds_inside(m):
    m.inner.n = m.inner.n * 2
    return m.twin.n + 0


def assigns_to_tied(m):
    m.n += 1
    return m.tied * 1


def unties(m):
    m.tied = m.tied + 1
    m.n[...] = m.n * 2
    return m.n + m.tied


def swaps(m):
    m.n, m.inner.n = m.inner.n, m.n + 1
    return m.n * 1


def appends(m):
    m.items.append(m.items[-1] + m.n)
    return sum(m.items)


def rotates(m):
    m.items.append(m.items.pop(0) * 2)
    return m.items[0] * 1


def edits_a_dict(m):
    m.table["b"] = m.table.pop("a") + 1
    m.table["a"] = m.table.pop("b") * 2
    return m.table["a"] + m.table["c"]


def adds_and_deletes(m):
    if hasattr(m, "extra"):
        del m.extra
    else:
        m.extra = m.n + 5
    return m.n + getattr(m, "extra", 0)


def counts_in_python(m):
    m.count += 1
    return m.n * m.count


def replaces_a_layer(m):
    m.inner = Box(n=m.inner.n + 3)
    return m.inner.n + m.twin.n


def fills_a_cache(m):
    if m.cache is None:
        m.cache = sg.ones(1) * 4
    return m.cache * m.n


def grows(m):
    m.n = sg.concat([m.n, m.n[-1:] + 1])
    return m.n.sum()


def writes_directly(m):
    vars(m)["n"] = m.n + 1
    return m.n * 1


def state():
    n, inner = one(), Box(n=one(2.0))
    table = {"a": one(5.0), "c": one(6.0)}
    return Box(n=n, tied=n, inner=inner, twin=inner, items=[one(3.0), one(4.0)], table=table, count=0, cache=None)


def described(m):
    tensors = sg.tree_leaves(m)
    sharing = [[a is b for a in tensors] for b in tensors]
    values = {path: x.tolist() for path, x in named_leaves("", m).items() if isinstance(x, sg.Tensor)}
    return values, None if hasattr(m, "extra") else sharing, list(m.table), m.count, m.inner is m.twin


CHANGES = [
    rebinds, rebinds_inside, assigns_to_tied, unties, swaps, appends, rotates, edits_a_dict, adds_and_deletes,
    counts_in_python, replaces_a_layer, fills_a_cache, grows, writes_directly,
]  # fmt: skip


@pytest.mark.costly
@pytest.mark.parametrize("how", WRAPPERS)
def test_changes_to_a_module_are_as_in_eager_code(backend, how):
    for change in CHANGES:
        expected, actual, wrapped = state(), state(), WRAPPERS[how](change)
        items, table = actual.items, actual.table
        results = [(change(expected), wrapped(actual)) for _ in range(4)]
        assert [a.tolist() for a, _ in results] == [b.tolist() for _, b in results], change.__name__
        assert described(actual) == described(expected), change.__name__
        assert actual.items is items and actual.table is table


@pytest.mark.parametrize("is_passed", [True, False])
def test_rebinding_needs_no_trace_for_each_call(backend, is_passed):
    m = Box(n=one(0.0))
    function, traces = traced(rebinds if is_passed else lambda _: rebinds(m))
    kept = []
    for _ in range(6):
        function(m if is_passed else None)
        kept.append(m.n)
    assert [x.item() for x in kept] == [1, 2, 3, 4, 5, 6]
    assert len(traces) == (1 if is_passed else 2)


def test_one_layer_at_two_paths(backend):
    bn = nn.BatchNorm(1)
    sg.jit(lambda model, x: model(x, training=True))(nn.Sequential(bn, bn), sg.asarray([[1.0], [3.0]]))
    assert_close(bn.running_mean, [0.18])


def test_one_tensor_passed_twice(backend):
    @sg.jit
    def function(a, b):
        a += 1
        return b * 1

    x, y = one(), one()
    assert [function(*pair).item() for pair in [(x, y), (x, y), (x, x), (x, y), (y, y)]] == [1, 1, 4, 1, 2]
    assert (x.item(), y.item()) == (5, 2)


@pytest.mark.parametrize("through_argument", [True, False])
def test_a_tensor_both_passed_and_captured(backend, through_argument):
    def run(wrap):
        w, other = one(), one(10.0)

        def function(x):
            (x if through_argument else w)[...] += 1
            return x + w * 100

        function = wrap(function)
        return [function(x).item() for x in (other, other, w, w, other, w)], w.item(), other.item()

    assert run(sg.jit) == run(lambda f: f)


def test_under_grad_a_tensor_both_passed_and_captured(backend):
    w = one()

    def assigning_to(target):
        def loss(x):
            target(x)[...] += 1
            return (x + w * 100).sum()

        return sg.value_and_grad(loss)

    assert assigning_to(lambda x: x)(w)[0].item() == 202
    with pytest.warns(RuntimeWarning, match="captured name"):
        assigning_to(lambda x: w)(w)


def test_a_module_both_passed_and_captured(backend):
    def run(wrap):
        m, other = Box(n=one()), Box(n=one(10.0))
        function = wrap(lambda given: rebinds(given) + m.n * 100)
        return [function(x).item() for x in (other, m, m, other, m)], m.n.item(), other.n.item()

    assert run(sg.jit) == run(lambda f: f)


def test_a_rebound_attribute_whose_old_tensor_is_captured_too(backend):
    w = one(3.0)
    m = Box(n=w)

    @sg.jit
    def function():
        m.n = m.n * w

    for _ in range(3):
        function()
    assert (m.n.item(), w.item()) == (81, 3)


def test_changes_to_captured_things_between_calls(backend):
    layer = nn.Linear(1, 1, bias=False, key=sg.random.key(0))
    layer.weight = sg.ones((1, 1))
    model, box = nn.Sequential(layer), Box(items=[one()], scale=1)
    weights, plain, bias = {"w": one()}, SimpleNamespace(w=one()), one()

    def function(x):
        return (model(x) + sum(box.items) + weights["w"] + plain.w + bias) * box.scale

    jitted, traces = traced(function)
    x = sg.ones((1, 1))
    changes = [
        lambda: setattr(layer, "weight", sg.full((1, 1), 5.0)),
        lambda: setattr(model, "1", sg.negative),
        lambda: setattr(box, "scale", 2),
        lambda: box.items.append(one()),
        lambda: box.items.__setitem__(0, one(7.0)),
        lambda: weights.update(w=one(9.0)),
        lambda: setattr(plain, "w", one(11.0)),
    ]
    jitted(x)
    for count, change in enumerate(changes, 2):
        change()
        assert jitted(x).item() == jitted(x).item() == function(x).item()
        assert len(traces) == count
    bias = one(13.0)
    assert jitted(x).item() == function(x).item()


def test_what_a_step_does_not_read_may_change_without_a_trace(backend):
    model = Box(w=one(), epoch=0, losses=[])
    optimizer = sg.optim.SGD(model, 0.25)
    step, traces = traced(lambda: optimizer.update(model, sg.grad(lambda m: m.w.sum())(model)))
    for epoch in range(4):
        model.epoch, optimizer.learning_rate = epoch, 0.5
        step()
    assert (model.w.item(), len(traces)) == (-1, 1)


def test_a_captured_module_that_is_only_copied_is_watched_too(backend):
    m = Box(n=one())
    function = sg.jit(lambda: copy.copy(m).n * 2)
    function()
    m.n = one(4.0)
    assert function().item() == 8


def test_a_list_both_passed_and_captured_is_named(backend):
    items = [one()]
    with pytest.warns(RuntimeWarning, match="list that it both takes and captures"):
        sg.jit(lambda given: (given.append(one()), sum(items)))(items)


def test_a_write_of_what_was_there_is_repeated(backend):
    m = Box(flag=True)
    function = sg.jit(lambda: setattr(m, "flag", True))
    function()
    m.flag = False
    function()
    assert m.flag is True


@pytest.mark.parametrize("wrap", [sg.jit, lambda f: sg.jit(sg.jit(f))])
def test_lists_and_dicts_that_are_passed(backend, wrap):
    def function(table):
        table["all"].append(table["x"] * 2)
        table["x"] = table["x"] + 1

    array, function = np.float32([7]), wrap(function)
    table = {"x": one(), "all": [array], "array": array}
    for _ in range(3):
        function(table)
    assert numbers([table["x"], table["all"][1:]]) == [[4], [[2], [4], [6]]]
    assert table["array"] is array and table["all"][0] is array


def test_results_keep_their_identity(backend):
    x, w, m, captured = one(), one(), Box(n=one()), Box(n=one())

    @sg.jit
    def function(x, m):
        y, fresh = x + 1, [x]
        return x, m, m.n, w, captured, y, y, x.copy(), fresh, fresh

    first, second = function(x, m), function(x, m)
    assert all(a is b for a, b in zip(second, (x, m, m.n, w, captured), strict=False))
    assert second[5] is second[6] is not first[5] and second[7] is not x
    assert second[8] is second[9] is not first[8] and second[8][0] is x


def test_nothing_changes_without_a_run(backend):
    m = state()

    def fails():
        rebinds(m), appends(m), edits_a_dict(m), adds_and_deletes(m)
        raise KeyError

    with pytest.raises(KeyError):
        sg.jit(fails)()
    sg.jit(lambda: (rebinds(m), appends(m))).precompile().wait()
    sg.jit(rebinds).graph(m)
    assert described(m) == described(state())


def test_no_argument_outlives_its_call(backend):
    function, m = sg.jit(rebinds), Box(n=one())
    gc.disable()
    try:
        references = [weakref.ref(x) for x in (m, m.n, m.n._value.storage)]
        function(m)
        references.append(weakref.ref(m.n._value.storage))
        del m
        assert [reference() for reference in references] == [None] * 4
    finally:
        gc.enable()


def test_a_module_is_copied_and_pickled_with_its_sharing(backend):
    for clone in (copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: sg.tree_map(sg.positive, m)):
        assert described(clone(state())) == described(state())
    with pytest.raises(TypeError, match="takes no arguments"):
        nn.Module(1)


def closure_key():
    key = sg.random.key(0)

    def function(x):
        nonlocal key
        key, use = sg.random.split(key)
        return x + sg.random.uniform(use, ())

    return function


def closure_count():
    count = 0

    def function(x):
        nonlocal count
        count += 1
        return x * count

    return function


def global_tensor():
    def helper(x):
        global OFFSET
        OFFSET = x if OFFSET is None else OFFSET + x
        return OFFSET

    return lambda x: helper(x)


def plain_object():
    class Averager:
        def __init__(self):
            self.total = one()

        def add(self, x):
            self.total = self.total + x

    return Averager().add


def slotted_object_in_a_module():
    @dataclasses.dataclass(slots=True)
    class Totals:
        total: sg.Tensor

    class Layer(nn.Module):
        def __call__(self, x):
            self.totals.total = self.totals.total + x

    layer = Layer()
    layer.totals = Totals(one())
    return layer


def captured_dict():
    totals = {"sum": one()}
    return lambda x: totals.update(sum=totals["sum"] + x)


def captured_list():
    totals = [one()]
    return lambda x: totals.append(totals.pop() + x)


def growing_list():
    cache = []
    return lambda x: (cache.append(x), sum(cache))[1]


def new_attribute():
    memory = SimpleNamespace()

    def function(x):
        memory.last = x + memory.last if hasattr(memory, "last") else x

    return function


def queue():
    recent = collections.deque([one()], 2)
    return lambda x: recent.append(recent[-1] + x)


def iterator():
    keys = iter(sg.random.split(sg.random.key(0), 5))
    return lambda x: x + sg.random.uniform(next(keys), ())


def generator():
    rng = np.random.default_rng(0)
    return lambda x: x + rng.normal()


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (closure_key, "closure variable 'key'"),
        (closure_count, "closure variable 'count'"),
        (global_tensor, "global 'OFFSET'"),
        (plain_object, "attribute 'Averager.total'"),
        (slotted_object_in_a_module, "attribute 'Totals.total'"),
        (captured_dict, "'sum' of the closure variable 'totals'"),
        (captured_list, "closure variable 'totals'"),
        (growing_list, "closure variable 'cache'"),
        (new_attribute, "attribute 'SimpleNamespace.last'"),
        (queue, "deque in the closure variable 'recent'"),
        (iterator, "position of the closure variable 'keys'"),
        (generator, "state of the closure variable 'rng'"),
        (lambda: lambda x: x + random.random(), "state of 'random'"),
        (lambda: lambda x: x + np.random.rand(), "state of 'numpy.random'"),
    ],
)
def test_state_that_cannot_be_followed_is_named_once(backend, monkeypatch, make, name):
    monkeypatch.setitem(globals(), "OFFSET", None)
    function = sg.jit(make())
    with pytest.warns(RuntimeWarning, match=name) as caught:
        for _ in range(3):
            function(one())
    assert [warning.filename for warning in caught] == [__file__]


def test_a_python_value_that_changes_between_calls_is_named_once(backend):
    settings = SimpleNamespace(scale=2.5, unread=0)
    function = sg.jit(lambda x: x * settings.scale)
    function(one())
    settings.scale, settings.unread = 5 / 2, 1
    function(one())
    with pytest.warns(RuntimeWarning, match="SimpleNamespace.scale") as caught:
        for settings.scale in (3, 4, 5):
            function(one())
    assert len(caught) == 1


def test_right_programs_get_no_warning(backend):
    count, cache, log, total, rng = 0, None, [], one(), np.random.default_rng(0)

    @sg.jit
    def function(x):
        nonlocal count, cache, total
        count += 1
        log.append(x)
        cache = sg.asarray([2.0]) if cache is None else cache
        total += x.sum() if rng else 0
        return x * cache

    for size in range(1, MANY_TRACES + 3):
        assert function(sg.ones(size)).tolist() == [2] * size


@dataclasses.dataclass(frozen=True)
class Setting:
    value: object


@pytest.mark.parametrize(
    ("put", "get"),
    [
        (lambda v: Box(value=v), lambda m: m.value),
        (lambda v: Box(value=(0, (v,))), lambda m: m.value[1][0]),
        (lambda v: {v: None}, lambda d: next(iter(d))),
        (lambda v: {(v, "a"): None}, lambda d: next(iter(d))[0]),
        (lambda v: frozenset({v}), lambda s: next(iter(s))),
        (lambda v: Setting(v if v == v else np.nan), lambda s: s.value),
    ],
)
def test_values_that_a_function_can_tell_apart_select_different_traces(backend, put, get):
    function, traces = traced(lambda x: repr(get(x)))
    for _ in range(2):
        values = [1, 1.0, True, 0.0, -0.0, float("nan")]
        assert [function(put(value)) for value in values] == list(map(repr, values))
    assert len(traces) == len(values)


@pytest.mark.parametrize("cause", ["argument '1'", "a module's setting", "attribute 'Box.count'"])
def test_many_traces_get_one_warning(backend, cause):
    m, x = state(), one()
    function = sg.jit(lambda given, n: counts_in_python(given or m) if n is None else x * n)
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        for n in range(MANY_TRACES + 4):
            function(m if "setting" in cause else None, n if "argument" in cause else None)
    assert len(caught) == 1


def test_a_replay_goes_on_while_another_thread_traces(backend):
    is_tracing, may_end = threading.Event(), threading.Event()

    @sg.jit
    def function(x, waits):
        if waits:
            is_tracing.set()
            assert may_end.wait(30)
        return x + 1

    x, results = one(), []
    function(x, False), function(x[:0], False)
    same_options = contextvars.copy_context()
    thread = threading.Thread(target=same_options.run, args=[lambda: results.append(function(x, True).item())])
    thread.start()
    assert is_tracing.wait(30)
    assert function(x, False).item() == 2 and not results
    may_end.set()
    thread.join()
    assert results == [2]


def test_a_further_base_of_a_module_keeps_its_own_new():
    class Stamped:
        def __new__(cls, stamp):
            made = super().__new__(cls)
            made.stamp = stamp
            return made

    assert type("Both", (nn.Module, Stamped), {})(7).stamp == 7
    assert type("Listed", (nn.Module, list), {})([1, 2])[1] == 2


def test_a_number_that_is_named_like_a_method_is_no_setting(backend):
    log = SimpleNamespace(scale=2.0, sum=0.0)
    function = sg.jit(lambda x: (x * log.scale).sum())
    for _ in range(3):
        log.sum += function(one()).item()
    assert log.sum == 6


def test_records_beside_a_model_in_a_captured_dict_need_no_trace(backend):
    run = {"model": Box(w=one()), "scale": 2, "epoch": 0, "loss": one()}
    function, traces = traced(lambda x: x * run["model"].w * run["scale"])
    for epoch in range(4):
        run.update(epoch=epoch, loss=function(one()))
    assert len(traces) == 1
    run.update(model=Box(w=one(5.0)))
    assert function(one()).item() == 10
    run.update(scale=3)
    assert function(one()).item() == 15
