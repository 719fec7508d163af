"""`scan`, `while_loop`, `fori_loop` and `cond`, against the same code with Python's own control flow."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad import nn
from shadergrad.core.runtime.backend import IN_PLACE
from tests.nn.reference import normal
from tests.support import GPU_BACKENDS, assert_close, assert_same, counting, kernels_run, limits, only_on
from tests.transforms.plain import assert_trees_close, python_scan

PLAIN_OR_JIT = pytest.mark.parametrize("wrap", [lambda f: f, sg.jit], ids=["eager", "jit"])


def doubled_plus(c, x):
    return 2 * c + x, 2 * c + x


@pytest.mark.gpu
def test_scan_in_both_directions(backend):
    xs = sg.asarray([1.0, 2, 3])
    last, ys = sg.scan(doubled_plus, 0, xs)
    assert (last.item(), ys.tolist()) == (11, [1, 4, 11])
    assert sg.scan(doubled_plus, 0, xs, reverse=True)[1].tolist() == [17, 8, 3]
    both = sg.vmap(lambda xs: sg.scan(doubled_plus, 0, xs, reverse=True)[1])(sg.stack([xs, 2 * xs]))
    assert both.tolist() == [[17, 8, 3], [34, 16, 6]]


@pytest.mark.gpu
def test_examples_leave_a_while_loop_at_their_own_times(backend):
    doubled = sg.vmap(lambda x: sg.while_loop(lambda x: x < 10, lambda x: 2 * x, x))
    assert doubled(sg.asarray([1, 6, 20])).tolist() == [16, 12, 20]


def cell(w):
    def step(carry, x):
        h = sg.tanh(carry["h"] @ w.T + x["u"])
        return {"n": carry["n"] + 1, "h": h}, (h * x["gain"], None, carry["n"])

    return step


@pytest.mark.gpu
@pytest.mark.parametrize("length", [1, 70])
@only_on("cpu", slow=GPU_BACKENDS)
def test_scan_over_containers_and_its_gradient(either_placement, length):
    def loss(scan):
        def run(w, h, xs):
            last, (ys, _, counts) = scan(cell(w), {"h": h, "n": sg.asarray(0)}, xs)
            return (last["h"] * 3).sum() + (ys * ys).sum(), counts

        return sg.value_and_grad(run, (0, 1, 2), has_aux=True)

    args = sg.tree_map(sg.asarray, (normal(16, 16) / 8, normal(16), {"u": normal(length, 16), "gain": normal(length)}))
    with sg.options(device="cpu"):
        expected = loss(python_scan)(*sg.tree_map(lambda x: x.to_device("cpu"), args))
    assert_trees_close(sg.jit(loss(sg.scan))(*args), expected)


@pytest.mark.gpu
@only_on("cpu", slow=GPU_BACKENDS)
def test_a_long_scan_is_traced_once_reads_nothing_back_and_writes_in_place(backend):
    runs, xs = [], sg.asarray(np.ones((300, 256), np.float32)).to_device(sg.asarray(0).device)

    def step(total, x):
        runs.append(1)
        return total + x, total

    summed = sg.jit(lambda xs: sg.scan(step, sg.zeros(256), xs)[1])
    with counting() as counts:
        ys, kernels = kernels_run(summed, xs)
    assert (len(runs), counts.downloads) == (1, 0)
    assert not any("copy" in name or "patch" in name for name in kernels if IN_PLACE in limits().features)
    again = summed(xs * 2)
    assert_same(ys, np.arange(300, dtype=np.float32)[:, None].repeat(256, 1))
    assert_same(again, 2 * ys.numpy())


@pytest.mark.gpu
@PLAIN_OR_JIT
def test_updates_in_a_loop_leave_its_inputs_alone(backend, wrap):
    def fill(a):
        def step(i, pair):
            new = pair[0].at[i].set(pair[1][i - 1] + 1)
            return new, new

        return sg.fori_loop(1, 40, step, (a, a)), sg.fori_loop(0, 40, lambda i, b: b.at[i].add(a[39 - i]), a)

    a = sg.ones((40, 32)) * 5
    (first, second), added = wrap(fill)(a)
    expected = np.arange(5, 45, dtype=np.float32)[:, None].repeat(32, 1)
    for actual, wanted in ((first, expected), (second, expected), (added, expected * 0 + 10), (a, expected * 0 + 5)):
        assert_same(actual, wanted)


@pytest.mark.gpu
@only_on("cpu", slow=GPU_BACKENDS)
def test_one_trace_serves_every_length(backend):
    def run(scan):
        return sg.value_and_grad(lambda xs: scan(lambda c, x: (c * 0.5 + x, c * x), xs[0], xs)[1].sum())

    dynamic = sg.jit(run(sg.scan), dynamic=True)
    with counting() as counts:
        for length in (5, 31, 2, 6):
            xs = normal(length, 3)
            with sg.options(device="cpu"):
                expected = run(python_scan)(sg.asarray(xs))
            assert_trees_close(dynamic(sg.asarray(xs)), expected)
    assert counts.traces == 1


@pytest.mark.gpu
def test_only_a_flag_is_read_and_only_one_branch_runs(gpu_backend):
    x = sg.ones(8) * 3
    choose = sg.jit(lambda x, limit: sg.cond(x.sum() > limit, sg.exp, sg.cos, x))
    for limit, name in ((0.0, "exp"), (99.0, "cos")):
        with counting() as counts:
            y, kernels = kernels_run(choose, x, limit)
        assert counts.downloads == 1
        assert {"exp", "cos"} & set(kernels) == {name}
        assert_close(y, getattr(np, name)(np.full(8, 3.0)))
    with counting() as counts:
        y = sg.while_loop(lambda x: x.sum() < 100, lambda x: x * 2, x)
    assert (counts.downloads, y.tolist()) == (4, [24] * 8)


@pytest.mark.gpu
@only_on("cpu", slow=GPU_BACKENDS)
def test_nested_loops_and_branches(backend):
    def collatz(n):
        def step(state):
            return sg.cond(state[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state[0]), state[1] + 1

        return sg.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]

    starts = sg.asarray([1, 6, 7, 3])
    assert sg.scan(lambda _, n: (None, collatz(n)), None, starts)[1].tolist() == [0, 8, 16, 7]
    assert sg.jit(sg.vmap(collatz))(starts).tolist() == [0, 8, 16, 7]


@PLAIN_OR_JIT
def test_no_steps_and_empty_rows(backend, wrap):
    def run(xs):
        return sg.scan(lambda c, x: (c + x.sum(), (x * 2, c)), 1.0, xs)

    for shape in ((0, 3), (2, 0)):
        last, (ys, before) = wrap(run)(sg.ones(shape))
        assert (last.item(), ys.shape, before.tolist()) == (1, shape, [1] * shape[0])
    assert wrap(lambda x: sg.fori_loop(3, 1, lambda i, x: x + 1, x))(sg.asarray(5)).item() == 5


@PLAIN_OR_JIT
def test_bounds_may_be_tensors_and_floats_are_run_time_values(on_cpu, wrap):
    total = wrap(lambda low, high, scale: sg.fori_loop(low, high, lambda i, total: total + i * scale, 0))
    assert total(2, sg.asarray(5), 0.5).item() == 4.5
    assert total(2, sg.asarray(6), 2.0).item() == 28
    assert total(2, 5, 1.5).item() == 13.5


@PLAIN_OR_JIT
def test_assignments_to_captured_tensors_are_carried(on_cpu, wrap):
    batches, layers = sg.asarray(normal(4, 5, 3)), [nn.BatchNorm(3), nn.BatchNorm(3)]
    expected = sg.stack([layers[0](x, training=True) for x in [*batches, *batches]])
    run = wrap(lambda xs: sg.scan(lambda _, x: (None, layers[1](x, training=True)), None, xs)[1])
    assert_close(sg.concat([run(batches), run(batches)]), expected)
    assert_trees_close(layers[1], layers[0])

    count = sg.zeros(())

    def bump(x):
        count[...] = count + x
        return x

    maybe = wrap(lambda x: sg.cond(x > 0, bump, lambda x: x, x))
    for x in (2.0, -1.0, 3.0):
        maybe(sg.asarray(x))
    assert count.item() == 5


def test_a_stack_of_layers_and_a_key_in_a_scan(on_cpu):
    keys = sg.random.split(sg.random.key(0), 3)
    layers = sg.vmap(lambda key: nn.Sequential(nn.Linear(4, 4, key=key), nn.relu))(keys)

    def loss(scan):
        def step(carry, layer):
            key, use = sg.random.split(carry[1])
            return (nn.dropout(layer(carry[0]), 0.25, key=use) + 1, key), None

        return sg.grad(lambda layers: scan(step, (sg.ones((2, 4)), keys[0]), layers)[0][0].sum())

    assert_same(layers[0].weight[1], nn.Linear(4, 4, key=keys[1]).weight)
    assert_trees_close(loss(sg.scan)(layers), loss(python_scan)(layers))


def test_the_branch_not_taken_gives_no_nan_gradient(on_cpu):
    def root(x, w):
        return sg.cond(x > 0, lambda: sg.sqrt(x * w), lambda: x * w)

    gradients = sg.grad(lambda x, w: sg.vmap(root, (0, None))(x, w).sum(), (0, 1))(sg.asarray([4.0, -3]), 1.0)
    assert [g.tolist() for g in gradients] == [[0.25, 1], -2]


def test_an_unused_carry_gives_no_nan_gradient(on_cpu):
    def loss(x):
        return sg.fori_loop(0, 3, lambda _, pair: (pair[0] * 2, pair[1] + sg.sqrt(pair[0])), (x, 0.0))[0]

    assert sg.grad(loss)(0.0).item() == 8


def test_while_has_no_gradient_and_names_scan(on_cpu):
    def grow(x):
        return sg.while_loop(lambda x: x < 10, lambda x: x * 2, x)

    with pytest.raises(TypeError, match="scan"):
        sg.grad(grow)(1.0)
    assert sg.jvp(grow, (1.0,), (1.0,))[1].item() == 16
    assert sg.grad(lambda x: sg.vmap(lambda x: x * grow(sg.stop_gradient(x)))(x).sum())(sg.ones(1)).tolist() == [16]


def test_numbers_take_the_type_that_they_meet(on_cpu):
    half = sg.ones((), dtype=sg.float16)
    assert (
        sg.cond(half > 0, lambda: 0, lambda: half).dtype == sg.cond(True, lambda: half, lambda: 0).dtype == half.dtype
    )
    assert sg.scan(lambda c, x: (0, c), half, length=2)[1].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: sg.scan(lambda c, x: (x, x), 0.0, x), TypeError, r"differ: float32\[\] and float32\[3\]"),
        (lambda x: sg.scan(lambda c, x: ((c, c), x), 0.0, x), TypeError, "in structure"),
        (lambda x: sg.scan(lambda c, x: c, 0.0, x), TypeError, "a pair"),
        (lambda x: sg.scan(doubled_plus, 0.0, (x, x.T)), ValueError, "one length"),
        (lambda x: sg.scan(doubled_plus, 0.0, x, length=-1), ValueError, "one length"),
        (lambda x: sg.scan(doubled_plus, 0.0), ValueError, "xs or length"),
        (lambda x: sg.scan(lambda c, i: (c, x[i]), 0, sg.asarray([0, 2])), IndexError, "index 2"),
        (lambda x: sg.scan(lambda c, x: (c, 1 if x[0] > 0 else 2), 0, x), sg.TracingError, "cond"),
        (lambda x: sg.while_loop(lambda x: x < 3, lambda x: x + 1, x), TypeError, "one bool"),
        (lambda x: sg.while_loop(lambda _: True, lambda _: None, None), ValueError, "never change"),
        (lambda x: sg.fori_loop(0, 2.5, lambda i, x: x, x), TypeError, "integers"),
        (lambda x: sg.cond(x[0, 0], lambda: x, lambda: x.T), TypeError, "branches' results differ"),
        (lambda x: sg.cond(True, x, x), TypeError, "a function"),
    ],
)
def test_bad_input(on_cpu, call, error, text):
    with pytest.raises(error, match=text):
        call(sg.ones((2, 3)))


def test_a_failed_trace_leaves_captured_tensors_as_they_were(on_cpu):
    total, leaked = sg.zeros(()), []

    def step(_, x):
        total[...] = total + x
        leaked.append(x)
        raise KeyError

    with pytest.raises(KeyError):
        sg.scan(step, None, sg.ones(2))
    assert total.item() == 0
    with pytest.raises(sg.TracingError):
        leaked[0] + 1


@PLAIN_OR_JIT
def test_a_replaced_attribute_is_carried_and_a_new_one_is_left_out(on_cpu, wrap):
    class Counter(nn.Module):
        def __init__(self):
            self.total = sg.zeros(())

        def __call__(self, _, x):
            self.table = sg.arange(3.0)
            self.total = self.total + x * self.table[2]
            return None, self.total

    counter = Counter()
    run = wrap(lambda xs: sg.scan(counter, None, xs)[1])
    assert [run(sg.ones(2)).tolist() for _ in range(2)] == [[2, 4], [6, 8]]
    with pytest.warns(RuntimeWarning, match="Counter.last"):
        sg.scan(lambda _, x: (None, setattr(counter, "last", x)), None, sg.ones(2))
    assert set(vars(counter)) == {"total"}


def test_an_optimiser_may_step_in_a_scan(on_cpu):
    def trained(scan):
        layer = nn.Linear(3, 1, key=sg.random.key(0))
        optimizer = sg.optim.Adam(layer, 0.1)

        def step(_, x):
            loss, gradients = sg.value_and_grad(lambda layer: (layer(x) ** 2).mean())(layer)
            optimizer.update(layer, gradients)
            return None, loss

        return scan(step, None, sg.asarray(normal(5, 4, 3)))[1], layer

    assert_trees_close(trained(sg.scan), trained(python_scan))


@PLAIN_OR_JIT
def test_a_branch_may_guard_an_index(on_cpu, wrap):
    read = wrap(lambda x, i: sg.cond(i < 2, lambda: x[i], x.sum))
    assert [read(sg.asarray([1.0, 2]), sg.asarray(i)).item() for i in (5, 1)] == [3, 2]


def test_jit_drops_what_nothing_reads(on_cpu):
    def decayed(x):
        return sg.scan(lambda c, _: (c * 0.5 + x, sg.exp(c)), x, length=4)[0].sum()

    gradient, kernels = kernels_run(sg.jit(sg.grad(decayed)), sg.ones(2))
    assert gradient.tolist() == [1.9375] * 2
    assert not any("exp" in name or "slice" in name for name in kernels)
