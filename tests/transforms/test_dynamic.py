"""`jit(dynamic=True)`: few traces, and always the function's own result."""

import copy
import dataclasses
import math
import pickle

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.extend import custom_op
from tests.differential.kinds import mismatches
from tests.support import assert_close, assert_same, counting, kernels_run, runtime, using
from tests.transforms.dynamic_cases import CASES

SHAPES = [(5, 7), (9, 4), (3, 12), (6, 6), (13, 3)]


def matrix(*shape):
    return sg.asarray(np.random.default_rng(shape).standard_normal(shape))


def traces_for(function, *all_arguments):
    """How many traces the calls took. Each must give what `function` gives."""
    jitted = sg.jit(function, dynamic=True)
    with counting() as change:
        results = [jitted(*arguments) for arguments in all_arguments]
    for arguments, result in zip(all_arguments, results, strict=True):
        for actual, expected in zip(sg.tree_leaves([result]), sg.tree_leaves([function(*arguments)]), strict=True):
            assert type(actual) is type(expected)
            if isinstance(expected, sg.Tensor):
                assert actual.dtype == expected.dtype
                assert all(type(size) is int for size in actual.shape)
                assert_close(actual, expected, 2e-5)
            else:
                assert actual == expected
    return change.traces


def on_vectors(function, *lengths):
    return traces_for(function, *((matrix(length),) for length in lengths))


@pytest.mark.parametrize("name", CASES)
def test_one_trace_serves_each_function_and_its_gradient(name):
    gradient = sg.grad(lambda x: (CASES[name](x).astype(sg.float32) ** 2).sum())
    with sg.options(device="cpu"):
        assert traces_for(lambda x: (CASES[name](x), gradient(x)), *((matrix(*shape),) for shape in SHAPES)) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_one_trace_serves_each_function_in_shaders(gpu_backend, name):
    assert traces_for(CASES[name], *((matrix(*shape),) for shape in SHAPES[:3])) == 1


@pytest.mark.costly
@pytest.mark.gpu
def test_random_programs_agree_with_numpy(backend):
    assert not mismatches("sizes", range(150) if backend == "cpu" else range(0, 50, 5), backend)


def test_sizes_of_0_and_1_need_no_trace_of_their_own_in_elementwise_work(backend):
    assert on_vectors(lambda x: (x * x.shape[0] + 1)[1:], 1, 0, 5, 2, 300) == 1


def test_a_branch_on_a_size_traces_once_for_each_outcome(backend):
    assert on_vectors(lambda x: x + 1 if x.shape[0] > 4 else x - 1, 2, 3, 5, 9, 4, 6) == 2


@pytest.mark.parametrize(
    "read",
    [
        int,
        float,
        math.sqrt,
        lambda n: len(range(n)),
        lambda n: len([0] * n),
        lambda n: len(f"{'x':>{n}}"),
        lambda n: len(str(10**n)),
        lambda n: {3: 1, 5: 2}.get(n, 0),
        lambda n: n in {5},
        lambda n: np.arange(n).sum().item(),
        lambda n: (np.float32(2) * n).item(),
        lambda n: np.prod([n, 2]).item(),
        lambda n: n.to_bytes(2)[1],
        lambda n: pickle.loads(pickle.dumps(n)),
        lambda n: copy.deepcopy(n),
        lambda n: sg.arange(n).sum().item(),
    ],
)
def test_python_code_that_needs_a_value_gets_the_right_one(read):
    assert on_vectors(lambda x: x * read(x.shape[0]), 4, 5, 3, 4, 5) == 3


def test_sizes_act_as_ints():
    def function(x):
        n = x.shape[0]
        assert isinstance(n, int)
        assert isinstance(n / 2, float)
        numbers = [n + 1, 7 - n, n * n, n // 2, -n % 3, n / 4, n**2, 2**n, n**-1, n << 2, n & 5, ~n, abs(3 - n)]
        return x, x.shape, numbers, divmod(n, 3), round(n / 3), math.ceil(n / 4), n.bit_length(), n + True

    assert on_vectors(function, 4, 9, 2, 7) == 1


def test_sizes_meet_float_arguments():
    def function(x, rate):
        return x * (rate / x.shape[0]) + x.shape[0] ** rate, (x.shape[0] / 2 - rate, rate > x.shape[0])

    assert traces_for(function, (matrix(3), 0.5), (matrix(2), 2.5), (matrix(3), 4.0)) == 1


def test_an_error_that_depends_on_a_size_is_raised_at_that_size_alone(backend):
    function = sg.jit(lambda x, y: (x + y)[3] * (8 // (x.shape[0] - 5)), dynamic=True)
    assert function(sg.ones(4), sg.ones(4)).item() == -16
    for shapes, error in [((4, 6), ValueError), ((3, 3), IndexError), ((5, 5), ZeroDivisionError)]:
        with pytest.raises(error):
            function(*map(sg.ones, shapes))
    assert function(sg.ones(9), sg.ones(1)).item() == 4


def test_an_error_that_the_function_catches_is_an_outcome_too():
    def function(x):
        try:
            return x * (6 // (x.shape[0] - 2))
        except ZeroDivisionError:
            return -x

    assert on_vectors(function, 2, 3, 5, 2) == 2


def test_indices_and_labels_are_checked_against_each_calls_size(backend):
    take = sg.jit(lambda x, indices: x[indices], dynamic=True)
    loss = sg.jit(sg.nn.cross_entropy, dynamic=True)
    assert take(sg.arange(9), np.array([8, 2])).tolist() == [8, 2]
    assert loss(sg.zeros((2, 9)), np.array([8, 2])).item() == pytest.approx(math.log(9))
    with pytest.raises(IndexError, match="length 5"):
        take(sg.arange(5), np.array([8, 2]))
    with pytest.raises(IndexError, match="5 classes"):
        loss(sg.zeros((2, 5)), np.array([8, 2]))


def test_a_size_inside_an_object_that_is_returned_is_never_stale():
    @dataclasses.dataclass
    class Plain:
        n: int

    @dataclasses.dataclass(frozen=True)
    class Frozen:
        n: int

    for make in (Plain, Frozen, slice, lambda n: sg.Spec(n)):
        function = sg.jit(lambda x, make=make: make(x.shape[0]), dynamic=True)
        assert [function(sg.ones(n)) for n in (3, 4)] == [make(3), make(4)]


def test_a_size_that_outlives_its_trace_is_the_number_that_it_was():
    kept = []
    sg.jit(lambda x: kept.append(x.shape[0]) or x, dynamic=True)(sg.ones(3))
    assert sg.ones(kept[0] + 1).shape == (4,)
    assert on_vectors(lambda x: x[: kept[0]] * kept[0], 5, 6) == 1


def test_a_module_keeps_a_growing_cache_and_a_size(backend):
    class History(sg.nn.Module):
        def __init__(self):
            self.rows = sg.zeros((2, 2))

        def __call__(self, x):
            self.rows = sg.concat([self.rows, x])
            captured.latest = x.shape[0]
            return self.rows.sum(0)

    captured, passed = History(), History()
    step = sg.jit(lambda history, x: captured(x) + history(x), dynamic=True)
    with counting() as change:
        totals = [step(passed, sg.ones((n, 2))).tolist() for n in (2, 3, 3, 5, 2)]
    assert totals == [[total, total] for total in (4, 10, 16, 26, 30)]
    assert (captured.rows.shape, passed.rows.shape, captured.latest) == ((17, 2), (17, 2), 2)
    assert change.traces == 1


def test_training_on_batches_of_any_size_follows_eager_training(backend):
    def train(wrap):
        model = sg.nn.Sequential(sg.nn.Linear(4, 6, key=sg.random.key(0)), sg.nn.BatchNorm(6))
        optimizer = sg.optim.SGD(model, 0.1, momentum=0.9)
        gradient = sg.grad(lambda model, x: (model(x, training=True) ** 3).mean())
        step = wrap(lambda model, optimizer, x: optimizer.update(model, gradient(model, x)))
        for batch in (5, 8, 3, 5):
            step(model, optimizer, matrix(batch, 4))
        return sg.concat([x.flatten() for x in sg.tree_leaves(model)])

    with counting() as change:
        assert_close(train(lambda step: sg.jit(step, dynamic=True)), train(lambda step: step), 1e-4)
    assert change.traces == 1


@pytest.mark.costly
def test_a_size_gets_the_launches_and_the_bits_of_a_fixed_trace(backend):
    weights, positions = matrix(64, 64), matrix(500, 64)

    def function(x):
        h = sg.nn.layer_norm(x + positions[: x.shape[0]] * 2, 64) @ weights
        return sg.nn.softmax(h @ h.T / 8) @ h

    dynamic, fixed = sg.jit(function, dynamic=True), sg.jit(function)
    for x in (matrix(length, 64) for length in (12, 3, 13, 400, 1, 12)):
        dynamic(x), fixed(x)  # what follows from the sizes alone is computed in a size's first call
        (actual, names), (expected, fixed_names) = kernels_run(dynamic, x), kernels_run(fixed, x)
        assert names == fixed_names
        assert_same(actual, expected)


def test_a_size_past_the_limit_raises_before_anything_is_written(gpu_backend):
    count = sg.zeros(())

    @lambda function: sg.jit(function, dynamic=True)
    def step(x):
        count[...] += 1
        return sg.cumulative_sum(x[:, None] * x, axis=0)[-1].sum()

    assert step(sg.ones(3)).item() == 9
    with pytest.raises(MemoryError, match="limit"):
        step(sg.ones(40_000))
    assert (count.item(), step(sg.ones(4)).item(), count.item()) == (1, 16, 2)


def test_a_kernel_of_a_plug_in_sees_plain_sizes(backend, scratch_registry):
    def is_plain(call):
        assert all(type(size) is int for spec in (*call.inputs, call.output) for size in spec.shape)
        return call.inputs[0].shape[2] == 1

    @sg.register_kernel("matmul", sg.asarray(0).device.backend, condition=is_plain)
    def outer(call, a, b):
        assert is_plain(call)
        assert all(type(size) is int for size in a.shape + b.shape)
        return a * b + 1

    function = sg.jit(lambda x: x[:, None] @ x[None], dynamic=True)
    with counting() as change:
        assert [function(sg.ones(n)).sum().item() for n in (2, 3, 4)] == [8, 18, 32]
    assert change.traces == 1


def test_a_custom_operation_takes_every_size(backend):
    outer = custom_op(
        "outer",
        inputs=["a", "b"],
        wgsl="fn value(i: i32) -> f32 { return a_at(i / u.b_size) * b_at(i % u.b_size); }",
        numpy=np.outer,
        output=lambda a, b: sg.Spec((a.size, b.size), a.dtype),
    )
    assert on_vectors(lambda x: outer(x, x[1:]) + 1, 5, 3, 9) == 1


def test_precompile_serves_other_sizes_in_its_range(gpu_backend):
    function = sg.jit(lambda x: sg.tanh(x * 3).sum(1), dynamic=True)
    function.precompile(sg.Spec((5, 7))).wait()
    with counting() as change:
        function(sg.asarray(np.ones((6, 9))))
    assert (change.traces, change.programs_compiled) == (0, 0)
    assert "float32[6, 9]" in function.graph(sg.Spec((6, 9)))


def test_the_traces_that_are_kept_are_bounded():
    function = sg.jit(lambda x: x * len(x), dynamic=True)
    for length in range(100):
        function(sg.ones(length))
    assert len(function._open_traces) == len(function._replays) == 64


def test_the_constants_of_many_sizes_leave_a_call_its_blocks(monkeypatch):
    with using("webgpu"):
        function = sg.jit(lambda x: sg.cumulative_sum(x * sg.arange(x.shape[0], dtype=x.dtype)).max(), dynamic=True)
        function(sg.ones(1100)).item()
        backend, inputs, used = runtime().backend, [sg.ones(length) for length in range(1101, 1110)], []
        run = backend.run
        monkeypatch.setattr(backend, "run", lambda steps, memories: used.append(memories) or run(steps, memories))
        scratch = set()
        for x in inputs:
            assert function(x).item() == len(x) * (len(x) - 1) // 2
            scratch.add(frozenset(memory for memory in used[-1] if memory.capacity == 8192))
    assert len(scratch) == 1 and all(scratch)


@pytest.mark.parametrize("uses_result", [False, True])
def test_an_error_that_the_function_catches_at_another_size_leads_another_way(backend, uses_result):
    def scaled(x):
        try:
            scale = 1 / (x.shape[0] - 3)
        except ZeroDivisionError:
            return -x
        return x * (scale if uses_result else 2)

    assert on_vectors(scaled, 5, 3, 7) == 2
