from collections import namedtuple

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.transforms.jit import MAX_TRACES
from tests.support import assert_close, assert_same, counting, limits, small_integers


def traced(function):
    """The function under jit, and a list that grows with each trace."""
    traces = []

    def counted(*args, **kwargs):
        traces.append(args)
        return function(*args, **kwargs)

    return sg.jit(counted), traces


def test_one_trace_for_each_shape_and_type(backend):
    double, traces = traced(lambda x: x * 2)
    for array in (np.float32([1, 2]), np.float32([3, 4]), np.float32([[5]]), np.int32([6, 7]), np.float32([8, 9])):
        assert_same(double(array), array * 2)
        assert_same(double(sg.asarray(array)), array * 2)
    assert len(traces) == 3


def test_a_repeated_call_notices_whatever_else_has_changed(gpu_backend):
    function, traces = traced(lambda x, *more, scale=1: sum(more, x) * scale)
    x = sg.arange(3.0)
    changes = [
        (lambda: function(x[:2]), [0, 1]),
        (lambda: function(x.astype(sg.int32)), [0, 1, 2]),
        (lambda: function(x, x), [0, 2, 4]),
        (lambda: function(x, scale=3), [0, 3, 6]),
        (lambda: function(x.to_device("cpu")), [0, 1, 2]),
        (sg.options(fast_kernels=False)(lambda: function(x)), [0, 1, 2]),
    ]
    for count, (call, expected) in enumerate(changes, 2):
        assert function(x).tolist() == function(x).tolist() == [0, 1, 2]
        assert call().tolist() == expected and len(traces) == count
    function(x)
    assert sg.grad(lambda x: function(x).sum())(x).tolist() == [1, 1, 1]


def test_nested_arguments_and_results(backend):
    Pair = namedtuple("Pair", "first second")
    function = sg.jit(lambda tree, *, pair: ({"sum": tree["a"][0] + tree["b"]}, [Pair(pair.second, None), "text"]))
    x = sg.asarray([1.0])
    mapping, (pair, text) = function({"a": [x], "b": x}, pair=Pair(x, sg.asarray([5.0])))
    assert (mapping["sum"].item(), pair.first.item(), pair.second, text) == (2, 5, None, "text")


@pytest.mark.gpu
def test_a_result_stays_valid_after_later_calls(backend):
    function = sg.jit(lambda x: ((x + 1).T * 2).sum(axis=0))
    results = [function(np.full((3, 5), n, np.float32)) for n in range(40)]
    assert [result.tolist() for result in results] == [[10 * (n + 1)] * 3 for n in range(40)]


@pytest.mark.parametrize("read", [bool, float, np.asarray, sg.Tensor.numpy, sg.Tensor.tolist])
def test_reading_a_traced_value_says_why_not(backend, read):
    with pytest.raises(sg.TracingError, match="don't exist yet"):
        sg.jit(lambda x: read(x.sum()))(sg.ones(2))


def test_a_traced_value_that_escapes_is_refused(backend):
    escaped = []
    sg.jit(escaped.append)(sg.ones(2))
    for use in (lambda x: x + 1, sg.jit(lambda x: x + 1), lambda x: sg.jit(lambda y: x + y)(sg.ones(2))):
        with pytest.raises(sg.TracingError):
            use(escaped[0])


def test_python_floats_are_run_time_values(backend):
    function, traces = traced(lambda x, rate: (x * (1 - rate**2) + rate, rate / 2))
    for rate in (0.5, 3.0, np.float64(-2)):
        result, half = function(sg.asarray([2.0]), rate)
        assert (result.item(), half) == (2 * (1 - rate**2) + rate, rate / 2)
    assert len(traces) == 1
    with pytest.raises(sg.TracingError, match="run-time value"):
        sg.jit(lambda x, rate: x * int(rate))(sg.ones(1), 0.5)


def test_ints_bools_strings_and_none_select_a_trace(backend):
    function, traces = traced(lambda x, flag: x * len(repr(flag)))
    flags = [1, True, 22, "one", None]
    assert [function(sg.ones(1), flag).item() for flag in flags * 2] == [1, 4, 2, 5, 4] * 2
    assert len(traces) == len(flags)
    with pytest.raises(TypeError, match=r"jit: .*set"):
        function(sg.ones(1), {1})


def test_assigning_to_a_captured_tensor_traces_again(backend):
    w, other = sg.asarray([1.0, 2.0]), sg.asarray([0.0])
    function, traces = traced(lambda x: x * (w + 1))
    assert function(sg.ones(2)).tolist() == [2, 3]
    other += 1
    assert (function(sg.ones(2)).tolist(), len(traces)) == ([2, 3], 1)
    w[0] = 5
    assert (function(sg.ones(2)).tolist(), len(traces)) == ([6, 3], 2)


def test_assignments_inside_are_replayed(backend):
    total, argument = sg.asarray([0.0]), sg.asarray([1.0])

    def step(x):
        nonlocal total
        total += x
        x *= 2

    function, traces = traced(step)
    function.precompile(argument).wait()
    for _ in range(3):
        function(argument)
    assert (total.item(), argument.item(), len(traces)) == (7, 8, 1)
    total[...] = 100
    function(argument)
    assert (total.item(), len(traces)) == (108, 1)


def test_a_captured_tensor_that_is_only_read_is_watched_too(backend):
    factor, count = sg.asarray(2.0), sg.asarray(0)
    scale = sg.jit(lambda x: x * float(factor))
    assert scale(sg.ones(1)).item() == 2
    factor += 1
    assert scale(sg.ones(1)).item() == 3

    @sg.jit
    def repeat(x):
        count[...] = count + 1
        return sg.concat([x] * int(count))

    assert [repeat(sg.ones(1)).size for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize(
    "make", [lambda: sg.asarray([0.0]), lambda: sg.zeros(1), lambda: sg.asarray([0.0]).to_device(sg.ones(1).device)]
)
def test_a_tensor_made_inside_starts_afresh_in_each_call(backend, make):
    @sg.jit
    def function(x):
        total = make()
        total += x
        return total

    assert [function(sg.ones(1)).item() for _ in range(3)] == [1, 1, 1]


def test_nothing_keeps_the_callers_array(backend):
    array, target = np.float32([1, 2]), sg.zeros(2)

    def function(x, target):
        target[...] = x
        return x, x.reshape(2, 1), x[::-1]

    results = sg.jit(function)(array, target)
    array[:] = 9
    assert [x.flatten().tolist() for x in (*results, target)] == [[1, 2], [1, 2], [2, 1], [1, 2]]


def test_host_indices_are_checked_in_each_replay(either_placement):
    function = sg.jit(lambda x, indices: sg.take(x, indices))
    x = sg.asarray([10, 20, 30])
    assert function(x, np.int32([-1, 0])).tolist() == [30, 10]
    with pytest.raises(IndexError, match="take: index 3"):
        function(x, np.int32([-1, 3]))


def test_a_failed_trace_restores_captured_tensors_and_poisons_nothing(backend):
    w = sg.asarray([1.0])

    def raises(x):
        w[...] = x
        raise KeyError("halfway")

    with pytest.raises(KeyError, match="halfway"):
        sg.jit(raises).precompile(sg.Spec(1))
    with pytest.raises(sg.TracingError):
        sg.jit(lambda x: x.item()).precompile(sg.Spec(1))
    assert (w + 1).item() == sg.jit(lambda x: x + w)(w).item() == 2


def test_nested_jit_and_methods(gpu_backend):
    class Model:
        @sg.jit
        def scale(self, x):
            return x * 3

    x = sg.asarray([1.0])
    with counting() as change:
        assert sg.jit(lambda x: Model().scale(x) + 1)(x).item() == 4
    assert change.launches == 1


def test_constants_are_folded_once(backend):
    w = sg.asarray(np.full((3, 3), 2.0))
    function, x = sg.jit(lambda x: x + (w @ w).sum(axis=0)), sg.ones(3)
    function(x)
    with counting() as change:
        assert function(x).tolist() == [37] * 3
    assert (change.launches, change.uploads) == (1, 0)


def test_traces_share_folded_weights(gpu_backend):
    w = sg.asarray(np.ones((500, 500), np.float32))
    function = sg.jit(lambda x: x + w.T * 3)
    function(np.ones(1))
    with counting() as change:
        assert (function(np.ones(500)).numpy() == 4).all()
    assert change.launches == 1 and change.bytes_in_use < w.nbytes / 2


@pytest.mark.gpu
def test_elementwise_work_fuses_also_into_a_product(gpu_backend):
    rng = np.random.default_rng(0)
    x, w, bias = (small_integers(rng, shape) for shape in ((8, 8), (8, 8), 8))
    with counting() as chain:
        assert_close(sg.jit(lambda x, b: sg.tanh(x * 2 + b) - x)(x, bias), np.tanh(x * 2 + bias) - x)
    with counting() as bare:
        sg.jit(sg.matmul)(x, w)
    with counting() as layer:
        assert_same(sg.jit(lambda x, w, b: sg.nn.relu(x @ w + b) + x)(x, w, bias), np.maximum(x @ w + bias, 0) + x)
    assert (chain.launches, layer.launches) == (1, bare.launches + (limits().bindings < 5))


@pytest.mark.gpu
def test_fusion_stays_within_the_bindings(backend):
    arrays = [np.full(5, n, np.float32) for n in range(40)]
    assert_same(sg.jit(sum)(arrays), sum(arrays))
    assert_same(sg.jit(sg.concat)(arrays), np.concat(arrays))


def test_a_long_chain_needs_few_buffers_and_holds_none_between_calls(gpu_backend):
    @sg.jit
    def chain(x):
        for _ in range(20):
            x = x - x.max(axis=1, keepdims=True) + 1
        return x

    x = sg.full((256, 256), 5.0)
    sg.empty_cache()
    before = sg.stats().bytes_in_use
    assert (chain(x).numpy() == 1).all()
    assert sg.stats().peak_bytes - before < 4 * x.nbytes
    assert sg.stats().bytes_in_use <= before


def test_a_fallback_splits_the_replay_and_is_counted(gpu_backend):
    function, traces = traced(lambda x: (x * 2).astype(sg.float64).sum().astype(sg.float32) + x)
    with sg.options(strict=False):
        function(np.float32([0, 0]))
        with counting() as change, sg.profile() as profile:
            result = function(np.float32([1, 2]))
    backends = [record.backend for record in profile.kernels]
    assert backends[0] == backends[-1] != "cpu" and backends.count("cpu") == change.fallbacks > 0
    assert (result.tolist(), len(traces), change.downloads) == ([7, 8], 1, 1)
    with pytest.raises(sg.BackendError, match="strict"):
        function(np.float32([1, 2]))


def test_only_the_recently_used_traces_are_kept(backend):
    function, traces = traced(lambda x: x)
    for size in range(1, MAX_TRACES + 1):
        function(np.ones(0))
        function(np.ones(size))
    function(np.ones(0))
    assert len(traces) == MAX_TRACES + 1
    function(np.ones(1))
    assert len(traces) == MAX_TRACES + 2


def test_empty_and_unused_values(backend):
    function = sg.jit(lambda empty, unused: (empty + 1, empty.sum(), sg.ones(2)))
    assert [x.tolist() for x in function(np.ones((0, 2)), np.ones(3))] == [[], 0, [1, 1]]
    assert sg.jit(lambda: None)() is None
    with pytest.raises(TypeError, match="precompile"):
        function(sg.Spec(2), sg.Spec(2))
