"""Updates reuse their operand's memory, and nothing else can tell."""

import contextvars
import gc
import threading
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.planning import assigning, overwriting
from shadergrad.core.runtime import discovery, storage
from shadergrad.extend import IN_PLACE, Adapter, Launch, Limits, in_place, launch
from tests.differential import kinds
from tests.differential.generator import BATCH
from tests.release.test_plug_ins import Arrays, register_lowerings
from tests.support import (
    assert_close,
    assert_same,
    counting,
    kernels_run,
    limits,
    run_on,
    runtime,
    small_integers,
    using,
)

pytestmark = pytest.mark.gpu
ROWS, WIDTH = 1024, 256
START = np.arange(ROWS * WIDTH, dtype=np.float32).reshape(ROWS, WIDTH)


@pytest.fixture(params=["cpu", "webgpu", "opengl-compute", "vulkan"])
def reusing_backend(request):
    with using(request.param):
        yield request.param


def fresh():
    """A tensor with `START`'s values, in memory that it alone has."""
    return sg.asarray(START) + 0


def with_row(row, value, array=START):
    array = array.copy()
    array[row] = value
    return array


@contextmanager
def extra_memory():
    """After the block, `.bytes` is the most that it held beyond what was held before."""
    result, is_on_host = SimpleNamespace(), runtime() is None
    gc.collect()
    sg.empty_cache()
    before = sg.stats().peak_bytes
    if is_on_host:
        tracemalloc.start()
    try:
        yield result
        result.bytes = tracemalloc.get_traced_memory()[1] if is_on_host else sg.stats().peak_bytes - before
    finally:
        tracemalloc.stop()


def assigned(x, i, row):
    x[5] = row
    return x


def assigned_at_a_tensor(x, i, row):
    x[i] = row
    return x


def incremented(x, i, row):
    x[5] += row - x[5]
    return x


def among_slices(x, i, row):
    return x.reshape(4, 256, 2, 128).at[0, i, ::-1].set(row.reshape(2, 128)[::-1]).reshape(x.shape)


SPELLINGS = {
    "x[5] = row": assigned,
    "x[i] = row": assigned_at_a_tensor,
    "x[5] += row": incremented,
    "at.set": lambda x, i, row: x.at[i].set(row),
    "at.add": lambda x, i, row: x.at[5].add(row - x[5]),
    "at among slices": among_slices,
    "dynamic_update_slice": lambda x, i, row: sg.dynamic_update_slice(x, row[None], (i, 0)),
    "scatter": lambda x, i, row: sg.scatter(x, i, row),
}


@pytest.mark.parametrize("is_jitted", [False, True], ids=["eager", "jit"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_row_costs_the_memory_of_a_row(reusing_backend, spelling, is_jitted):
    write = sg.jit(SPELLINGS[spelling]) if is_jitted else SPELLINGS[spelling]
    x, i, row = fresh(), sg.asarray(5), sg.full(WIDTH, -1.0)
    write(fresh(), i, row)
    with extra_memory() as extra:
        for turn in range(3):
            x = write(x, i, row - turn)
    assert extra.bytes < START.nbytes // 4
    assert_same(x, with_row(5, -3))


def test_the_launches_of_a_row(compute_backend):
    x, i, row = fresh(), sg.asarray(5), sg.ones((1, WIDTH))
    assert kernels_run(assigned, x, i, row)[1] == kernels_run(sg.jit(assigned), x, i, row)[1] == ["update_slice"]
    assert kernels_run(sg.jit(assigned_at_a_tensor), x, i, row)[1] == ["put"]
    y, kernels = kernels_run(sg.dynamic_update_slice, x, row * 2, (i, 0))
    assert kernels[-2:] == ["save_patch", "update_slice"]
    assert kernels_run(x.numpy)[1] == ["copy"] and kernels_run(x.numpy)[1] == []
    assert_same(x, with_row(5, 1))
    assert_same(y, with_row(5, 2))


def test_captured_state_and_a_counter(reusing_backend):
    cache, count = fresh(), sg.asarray(0)

    @sg.jit
    def step(row):
        before = cache[count].sum()
        cache[count], cache[count + 512] = row, -row
        count.__iadd__(1)
        return before, cache[:3, 0]

    step(sg.full(WIDTH, 1.0))
    with extra_memory() as extra:
        results = [step(sg.full(WIDTH, value)) for value in (2.0, 3.0)]
    assert extra.bytes < START.nbytes // 4
    assert [(a.item(), b.tolist()) for a, b in results] == [(START[1].sum(), [1, 2, 512]), (START[2].sum(), [1, 2, 3])]
    assert cache[511:516, 7].tolist() == [START[511, 7], -1, -2, -3, START[515, 7]]


@pytest.mark.parametrize("is_jitted", [False, True], ids=["eager", "jit"])
def test_operators_need_no_memory(compute_backend, is_jitted):
    is_odd = sg.asarray(np.arange(ROWS) % 2 == 1)

    def change(x, row):
        x += row
        x[0] = 1
        x *= 2
        x -= 0.5
        x[is_odd] = 7

    x, row, change = fresh(), sg.ones(WIDTH), sg.jit(change) if is_jitted else change
    with extra_memory() as extra:
        change(x, row)
    assert extra.bytes < START.nbytes // 4
    assert_same(x, with_row(np.s_[1::2], 7, with_row(0, 1, START + 1) * 2 - 0.5))


EPILOGUES = {
    "matmul": (lambda a, b: a @ b, (70, 33), (33, 68)),
    "matmul in parts": (lambda a, b: a @ b, (48, 2000), (2000, 48)),
    "vector and matrix": (lambda a, b: a @ b, (1, 300), (300, 2052)),
    "conv2d": (lambda x, w: sg.nn.conv2d(x, w, padding=1, layout="NHWC"), (1, 17, 17, 8), (12, 8, 3, 3)),
    "conv_transpose2d": (
        lambda x, w: sg.nn.conv_transpose2d(x, w, stride=2, layout="NHWC"),
        (1, 9, 9, 8),
        (8, 8, 3, 3),
    ),
    "depthwise": (lambda x, w: sg.nn.depthwise_conv2d(x, w, padding=1), (1, 3, 35, 33), (3, 1, 3, 3)),
    "reduction": (lambda a: a.sum(1), (2051, 300)),
    "softmax": (sg.nn.softmax, (33, 130)),
    "transpose": (lambda a: a.T, (261, 259)),
    "attention": (lambda a: sg.nn.scaled_dot_product_attention(a, a, a), (1, 2, 70, 16)),
}


@pytest.mark.costly
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float16", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", EPILOGUES)
def test_every_kernel_can_add_its_result_to_a_tensor(compute_backend, name, dtype):
    """An element that was stored twice, or read after it was stored, would be added twice."""
    function, *shapes = EPILOGUES[name]
    inputs = [sg.asarray(small_integers(np.random.default_rng(0), shape, dtype)) for shape in shapes]
    expected = function(*inputs).numpy()
    total = sg.ones(expected.shape, dtype=dtype) + 0
    block = total._value.storage.lease.memory
    sg.jit(lambda total, inputs: total.__iadd__(function(*inputs)))(total, inputs)
    assert_close(total, expected + 1, 1e-3 if dtype == "float16" else 1e-6)
    assert total._value.storage.lease.memory is block


def test_an_intermediate_is_overwritten_by_its_last_reader(compute_backend):
    @sg.jit
    def function(x):
        y = x * 2
        old_row = y[3]
        for row in range(4):
            y[row] = row
        return y + 1, old_row

    x = fresh()
    with extra_memory() as extra:
        y, old_row = function(x)
    assert extra.bytes < 1.25 * START.nbytes
    assert_same(y, with_row(np.s_[:4], np.arange(4)[:, None], START * 2) + 1)
    assert_same(old_row, START[3] * 2)


WITNESSES = {
    "copy": lambda x: x.copy().numpy,
    "reshape": lambda x: x.reshape(-1).reshape(x.shape).numpy,
    "transpose": lambda x: (lambda y: lambda: y.numpy().T)(x.T),
    "to_device": lambda x: x.to_device(x.device).numpy,
    "another device": lambda x: x.to_device("cpu").numpy,
    "passed through jit": lambda x: sg.jit(lambda x: x.copy())(x).numpy,
    "constant of a trace": lambda x: (lambda f: (f(0.0), lambda: f(0.0))[1])(_adding_to(x.copy())),
    "saved for a gradient": lambda x: (lambda back: lambda: back(sg.ones_like(x))[0])(sg.vjp(lambda w: w * x, x)[1]),
}


def _adding_to(constant):
    return sg.jit(lambda number: constant + number)


def _increment(x):
    x += 1


def _set_row(x):
    x[5] = -1


@pytest.mark.parametrize("witness", WITNESSES)
def test_no_other_value_changes(backend, witness):
    def rebind(x):
        x[...] = x.at[5].set(-1)

    for update in (_increment, _set_row, rebind, sg.jit(_increment), sg.jit(_set_row)):
        x = fresh()
        read = WITNESSES[witness](x)
        update(x)
        assert x[5, 0].item() in (-1, START[5, 0] + 1)
        assert_same(read(), START)


def test_a_numpy_argument_is_never_written(backend):
    array, start = START.copy(), np.int32([5, 0])
    result = sg.jit(assigned)(array, 0, sg.ones(WIDTH))
    x = fresh()
    y = sg.jit(sg.dynamic_update_slice)(x, sg.ones((1, WIDTH)), start)
    start[0] = 9  # what undoes the update mustn't look here
    for actual, expected in [(array, START), (x, START), (result, with_row(5, 1)), (y, with_row(5, 1))]:
        assert_same(actual, expected)


def test_a_host_copy_is_not_left_behind(backend):
    for update in (_increment, sg.jit(_increment)):
        x = sg.zeros(2048, dtype=sg.int32) + 1
        assert x[0].item() == x.numpy()[0] == 1
        update(x)
        assert x.numpy()[0] == 2


def test_memory_shared_with_a_renderer_never_changes():
    with using("webgpu"):
        queue = sg.interop.wgpu_device().queue
        for update in (_increment, _set_row, sg.jit(_increment), sg.jit(lambda x: x.at[5].set(-1))):
            x = fresh()
            buffer = sg.interop.to_buffer(x)
            update(x)
            sg.synchronize()
            assert_same(np.frombuffer(queue.read_buffer(buffer), np.float32)[: START.size], START.ravel())
        # Nor does the renderer reach an older value through the memory that a newer one took from it.
        for exported in (lambda y: y, lambda y: y.to_device("webgpu")):
            x = fresh()
            queue.write_buffer(sg.interop.to_buffer(exported(x.at[5].set(-1))), 0, np.float32([7, 7]))
            assert_same(x, START)


@pytest.mark.parametrize("size", [2, 64], ids=["small", "in place"])
@pytest.mark.parametrize("is_jitted", [False, True], ids=["eager", "jit"])
def test_reused_memory_is_not_read_again(backend, size, is_jitted):
    def mixed(a):
        a[...] = a.T + 10 * a

    def swapped(a, b):
        a += b
        b *= 1
        return b, a, a + b, a + b

    def shifted(v):
        v[1:] = v[:-1]
        v[::-1] = v
        v += v[::-1] * 2

    mixed, swapped, shifted = (sg.jit(f) if is_jitted else f for f in (mixed, swapped, shifted))
    values = np.arange(1, size * size + 1, dtype=np.float32).reshape(size, size)
    a, b = sg.asarray(values) + 0, sg.asarray(values) + 0
    earlier = a[...]
    mixed(a), mixed(b)
    assert_same(earlier, values)
    assert size > 2 or a.tolist() == [[11, 23], [32, 44]]
    once = values.T + 10 * values
    results = swapped(a, b)
    results[2][0] = 0
    for actual, expected in zip(results, [once, 2 * once, with_row(0, 0, 3 * once), 3 * once], strict=True):
        assert_same(actual, expected)
    v, expected = sg.asarray(values.ravel()) + 0, np.float32([1, *values.ravel()[:-1]])
    shifted(v)
    assert_same(v, expected[::-1] + 2 * expected)


def test_every_version_can_be_read_in_any_order(reusing_backend):
    versions, expected = [fresh()], [START]
    for row in range(12):
        source = len(versions) - 1 if row % 4 else row // 2
        versions.append(versions[source].at[row % 5].set(-row))
        expected.append(with_row(row % 5, -row, expected[source]))
    for place in np.random.default_rng(0).permutation(len(versions)):
        assert_same(versions[place] + 0 if place % 2 else versions[place], expected[place])


def test_the_patches_behind_a_kept_value_end(reusing_backend, monkeypatch):
    monkeypatch.setattr(storage, "_MOST_PATCHES", 8)
    first = x = fresh()
    row = sg.zeros(WIDTH)
    for turn in range(40):
        x = x.at[3].set(row + turn)
    assert len(first._value.storage._history()) == 8
    assert_same(first, START)
    assert_same(x, with_row(3, 39))


def test_a_value_that_is_updated_again_and_again_is_copied(compute_backend):
    x, row = fresh(), sg.ones(WIDTH)
    launches = [kernels_run(x.at[3].set, row)[1] for _ in range(3)]
    assert launches[2] == ["copy", "save_patch", "update_slice"]
    assert_same(x, START)


def test_an_old_value_in_the_other_opengl_stage():
    with using("opengl-compute"):
        x = fresh()
        y = x.at[5].set(-1)
    with using("opengl-fragment"):
        y_plus_one, x_plus_one = y + 1, x + 1
        x += 2
    for actual, expected in [(y_plus_one, with_row(5, -1) + 1), (x_plus_one, START + 1), (x, START + 2)]:
        assert_same(actual, expected)


def test_a_fallback_between_two_updates(compute_backend):
    def function(x, matrix):
        x[0] = 1
        x[1, :2] = sg.linalg.inv(matrix * x[0, 0])[0]

    x, function = fresh(), sg.jit(function)
    with sg.options(strict=False):
        with pytest.raises(np.linalg.LinAlgError):
            function(x, sg.zeros((2, 2)))
        assert_same(x, START)
        function(x, sg.eye(2) * 2)
    assert_same(x, with_row(np.s_[1, :2], [0.5, 0], with_row(0, 1)))


def test_a_memory_error_leaves_everything_as_it_was(compute_backend):
    @sg.jit
    def step(x, y):
        x += 1
        y += 1
        return x * y

    x, y = fresh(), fresh()
    sg.empty_cache()
    with sg.options(memory_limit=sg.stats().bytes_in_use + START.nbytes // 2), pytest.raises(MemoryError):
        step(x, y)
    assert_same(x, START)
    assert_same(y, START)


def _training(optimizer_class, dtype=sg.float32, **settings):
    """Four square layers, the first and the last of them one tensor. The step, and all that it changes."""
    rng = np.random.default_rng(0)
    weights = [sg.asarray(rng.normal(size=(256, 256)) / 16, dtype=dtype) + 0 for _ in range(3)]
    model, x = [*weights, weights[0]], sg.asarray(rng.normal(size=(4, 256)), dtype=dtype)
    optimizer = optimizer_class(model, 0.01, **settings)

    def loss(model):
        y = x
        for w in model:
            y = sg.tanh(y @ w)
        return (y * y).mean()

    return model, optimizer, sg.grad(loss)


OPTIMIZERS = {
    "AdamW": (sg.optim.AdamW, {}),
    "Adam of float16": (sg.optim.Adam, {"dtype": sg.float16, "weight_decay": 0.1}),
    "SGD": (sg.optim.SGD, {"momentum": 0.9, "nesterov": True}),
}


@pytest.mark.costly
@pytest.mark.parametrize("how", ["eager", "captured", "passed"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimiser_makes_no_second_copy(compute_backend, name, how):
    model, optimizer, gradient = _training(OPTIMIZERS[name][0], **OPTIMIZERS[name][1])
    gradients, passed = gradient(model), sg.jit(lambda model, optimizer, g: optimizer.update(model, g))
    step = {
        "eager": lambda g: optimizer.update(model, g),
        "captured": sg.jit(lambda g: optimizer.update(model, g)),
        "passed": lambda g: passed(model, optimizer, g),
    }[how]
    step(gradients)
    with extra_memory() as extra:
        step(gradients)
    # For the sum of the tied weight's gradients, and with few bindings for a part of one weight's step.
    assert extra.bytes < (1.1 if limits().bindings >= 8 else 2.1) * 4 * model[0].size
    with sg.options(device="cpu"):
        expected, reference, _ = _training(OPTIMIZERS[name][0], **OPTIMIZERS[name][1])
        for _ in range(2):
            reference.update(expected, [g.to_device("cpu") for g in gradients])
    for ours, theirs in zip(sg.tree_leaves((model, optimizer)), sg.tree_leaves((expected, reference)), strict=True):
        assert_close(ours, theirs, 2e-3 if ours.dtype == sg.float16 or name == "Adam of float16" else 1e-5)


@pytest.mark.costly
@pytest.mark.parametrize("optimizer_class", [sg.optim.AdamW, sg.optim.SGD])
def test_a_weight_is_overwritten_only_after_the_backward_pass_has_read_it(compute_backend, optimizer_class):
    """SGD's update is the epilogue of the product that gives the gradient."""

    def trained(keeps_aliases, transform):
        model, optimizer, gradient = _training(optimizer_class)
        step, kept = transform(lambda: optimizer.update(model, gradient(model))), []
        for _ in range(3):
            kept += [(w.copy(), w.numpy()) for w in model if keeps_aliases]
            blocks = [w._value.storage.lease.memory for w in model]
            step()
        for alias, values in kept:
            assert_same(alias, values)
        is_reused = [w._value.storage.lease.memory is block for w, block in zip(model, blocks, strict=True)]
        assert is_reused == [not keeps_aliases] * 4
        return model

    eager = trained(False, lambda step: step)
    for ours, with_aliases, theirs in zip(trained(False, sg.jit), trained(True, sg.jit), eager, strict=True):
        assert_same(ours, with_aliases)
        assert_close(ours, theirs, 1e-3)


def test_an_optimiser_out_of_memory_takes_no_step(gpu_backend):
    model, optimizer, gradient = _training(sg.optim.AdamW)
    gradients, before = gradient(model), sg.tree_map(lambda x: x.copy(), (model, optimizer))
    sg.empty_cache()
    room = (5 if limits().bindings >= 8 else 1) * model[0].nbytes
    with sg.options(memory_limit=sg.stats().bytes_in_use + room), pytest.raises(MemoryError):
        optimizer.update(model, gradients)
    for now, then in zip(sg.tree_leaves((model, optimizer)), sg.tree_leaves(before), strict=True):
        assert_same(now, then)


def test_sizes_left_open(reusing_backend):
    write = sg.jit(lambda cache, rows, at: sg.dynamic_update_slice(cache, rows, (at, 0)), dynamic=True)
    assign = sg.jit(lambda cache, rows: cache.__setitem__(np.s_[-rows.shape[0] :], rows), dynamic=True)
    cache, expected, versions = fresh(), START, []
    with counting() as change:
        for count in (2, 3, 7, 5):
            rows = sg.full((count, WIDTH), float(count))
            versions.append((cache, expected))
            cache = write(cache, rows, sg.asarray(count))
            expected = with_row(np.s_[count : 2 * count], count, expected)
            if count > 3:
                assign(cache, rows)
                expected = with_row(np.s_[-count:], count, expected)
    assert change.traces == 2
    for actual, values in [*versions, (cache, expected)]:
        assert_same(actual, values)


def test_a_kernel_registered_by_name_still_gets_its_calls(backend, scratch_registry):
    calls = []
    for name in ("scatter", "set_slice"):
        sg.register_kernel(name, sg.ones(1).device.backend, condition=lambda _, name=name: calls.append(name))(
            pytest.fail
        )
    x = fresh()
    x[5] = -1
    x[sg.asarray([6])] = -1
    assert set(calls) == {"scatter", "set_slice"}
    assert_same(x, with_row([5, 6], -1))


class _Sums(Arrays):
    """A plug-in that opts in. Its one kernel can write over any input of the output's shape."""

    def limits(self, options):
        return Limits(features=frozenset({IN_PLACE}))

    def overwriting(self, launch, place):
        return in_place(launch, place) if launch.arguments[place] == launch.output else None

    def copy(self, source, target, nbytes):
        target.handle[:nbytes] = source.handle[:nbytes]

    def prepare(self, launch, compiled, slots):
        *inputs, output = slots
        if launch.overwrites is not None:
            inputs.insert(launch.overwrites, output)
        return compiled, launch.arguments, inputs, output

    def run(self, steps, memories):
        for function, specs, inputs, output in steps:
            arrays = [self.read(memories[slot], spec) for slot, spec in zip(inputs, specs, strict=True)]
            self.write(memories[output], function(*arrays))
            self.steps_queued += 1


@pytest.mark.parametrize("backend_class", [Arrays, _Sums])
def test_a_plug_in_writes_in_place_only_if_it_opts_in(scratch_registry, monkeypatch, backend_class):
    monkeypatch.setattr(discovery, "_entries", dict(discovery._entries))
    monkeypatch.setattr(discovery, "_by_name", {})
    sg.register_backend("arrays", lambda: [Adapter("arrays", True, backend_class)], interface_version=1)
    register_lowerings(
        "arrays", lambda name, call, *xs: launch(Launch(name, (name, call), call.inputs, call.output), *xs)
    )
    with sg.options(device="arrays", cpu_forward=False, strict=True):
        x = fresh()
        with extra_memory() as extra:
            x += 1
        alias = x.copy()
        sg.jit(_increment)(x)
        y = sg.dynamic_update_slice(x.at[[0, ROWS]].set(0), sg.ones((1, 2)), (sg.asarray(5), 0))
    assert (extra.bytes == 0) == (backend_class is _Sums)
    assert_same(alias, START + 1)
    assert_same(y, with_row(np.s_[5, :2], 1, with_row(0, 0, START + 2)))


def test_precompile_covers_the_way_back(compute_backend):
    function, x, row = sg.jit(lambda x, row: x.at[2:3].set(row)), fresh().astype(sg.int32), np.ones(WIDTH, np.int32)
    runtime().programs.clear()
    function.precompile(x, row).wait()
    with counting() as change:
        function(x, row)
        assert_same(x, START.astype(np.int32))
    assert change.programs_compiled == 0


def test_other_threads_read_whole_values(reusing_backend):
    """Each version has one number in rows 0 and 9. A copy must keep its number, whenever it was taken."""
    state, is_done, wrong = {"x": sg.zeros((ROWS, WIDTH)) + 0}, threading.Event(), []

    def read():
        while not is_done.is_set():
            snapshot = state["x"].reshape(ROWS, WIDTH)
            seen = {*snapshot.numpy()[[0, 9]].ravel(), *(snapshot[::9][:2] + 0).numpy().ravel()}
            wrong.extend(seen if len(seen) > 1 else ())

    readers = [threading.Thread(target=contextvars.copy_context().run, args=[read]) for _ in range(2)]
    for reader in readers:
        reader.start()
    try:
        for _ in range(40):
            state["x"] = state["x"].at[0:10:9].add(1)
            state["x"][0:10:9] += 1
            state["x"] += 1
    finally:
        is_done.set()
        for reader in readers:
            reader.join()
    assert not wrong and state["x"][9, 0].item() == 120


@pytest.mark.slow
def test_a_tensor_of_several_pages(compute_backend):
    code = """
        x = sg.zeros((8200, 8192), dtype=sg.float16)  # a page ends with row 8191
        row = sg.ones((2, 8192), dtype=sg.float16)
        sg.empty_cache()
        before = sg.stats().peak_bytes
        x[8191:8193] = row
        x += 1
        y = x.at[sg.asarray([8199, 0])].add(row)
        assert sg.stats().peak_bytes - before < 1 << 20
        print(x[-10:, -1].tolist(), y[-10:, -1].tolist(), x[0, 0].item(), y[0, 0].item())
    """
    old = [1.0, 2.0, 2.0, *[1.0] * 7]
    assert run_on(compute_backend, code, SHADERGRAD_PORTABLE_LIMITS="1") == f"{old} {[*old[:-1], 2.0]} 1.0 2.0\n"


@pytest.mark.costly
def test_random_programs_agree_with_numpy(backend):
    seeds = range(200) if backend == "cpu" else range(2 * BATCH)
    assert not (reports := kinds.mismatches("updates", seeds, backend)), "\n\n".join(reports)


@pytest.mark.parametrize("fault", ["aliases are overlooked", "patches aren't put back"])
def test_random_programs_notice_a_fault(monkeypatch, fault):
    if fault == "aliases are overlooked":
        monkeypatch.setattr(assigning, "is_unshared", lambda x, lists: True)
    else:
        monkeypatch.setattr(overwriting, "_revert", lambda *_: None)
    with using("webgpu"):
        assert any(kinds.mismatches("updates", [seed], "webgpu") for seed in range(2 * BATCH))


@pytest.mark.slow
def test_more_random_programs_agree_with_numpy(compute_backend):
    assert not (reports := kinds.mismatches("updates", range(2 * BATCH, 14 * BATCH), compute_backend)), "\n\n".join(
        reports
    )


def test_updates_of_a_constant_are_folded(backend):
    @sg.jit
    def function(x):
        table = sg.zeros((ROWS, WIDTH))
        table[5] = 1
        shifted = table + 1
        shifted[x[0, :1].astype(int)] = 7
        return shifted

    assert_same(function(fresh()), with_row(0, 7, with_row(5, 2, START * 0 + 1)))
    assert_same(function(fresh() + 1), with_row(1, 7, with_row(5, 2, START * 0 + 1)))
