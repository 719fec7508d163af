"""Plug-ins written for interface version 1 keep working. Those in plug_in_v1 are frozen."""

import itertools
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import shadergrad as sg
from shadergrad import nn
from shadergrad.core.runtime import discovery
from shadergrad.extend import Adapter, Backend, Launch, Limits, custom_op, launch, numpy_kernel
from tests.onnx.building import floats
from tests.release.plug_in_v1.kernels_v1 import BUILDERS, plain
from tests.support import assert_close, run_python

pytestmark = pytest.mark.usefixtures("scratch_registry")

A, IMAGE, FILTER, HEADS = floats(5, 6), floats(2, 4, 5, 4), floats(6, 2, 3, 2), floats(2, 5, 3, 4)
ROWS = np.int32([4, 0, 4, -2])
BOXES = np.float32([[0, 0, 4, 4], [1, 0, 5, 4], [6, 6, 8, 9]])
DOUBLED = custom_op("doubled", ["x"], wgsl="fn value(i: i32) -> f32 { return 2.0 * x_at(i); }", numpy=lambda x: 2 * x)


def with_gradients(function):
    return lambda *xs: [function(*xs), sg.grad(lambda xs: sg.square(function(*xs)).sum())(list(xs))]


def by_heads(x):
    heads = x.transpose(0, 2, 1, 3)
    return nn.scaled_dot_product_attention(heads, heads, heads, is_causal=True).transpose(0, 2, 1, 3)


def updates(a, rows):
    b = a + 0
    b[1:4:2] = a[:2]
    b[rows] += 1
    b *= 2
    return b, sg.scatter_add(b, rows, a[:4]), a


def training_steps(a):
    parameters = {"w": a + 0}
    optimizer = sg.optim.AdamW(parameters, 0.1)
    for _ in range(2):
        optimizer.update(parameters, {"w": sg.cos(parameters["w"])})
    return parameters["w"].sum(0)


# The primitives that a released program reaches, the program, and its inputs.
PROGRAMS = {
    "map": (lambda a: [sg.where(a > 0, nn.gelu(a), a[0] * 2.5), (a * 9).astype(sg.int32) % 3], A),
    "reduce arg_reduce scan": (lambda a: [a.sum(0), a.max(), a.argmin(1), sg.cumulative_prod(a, axis=1)], A),
    "matmul transpose": (lambda a, b: [a @ a.T, b @ b[0, 0].T], A, IMAGE),
    "slice pad concat": (lambda a: sg.concat([sg.pad(a[4:0:-2, 1:5], 1, constant_values=7), a]), A),
    "take gather": (lambda a, i: [sg.take(a, i, axis=1), sg.take_along_axis(a, a.argmax(0)[None], axis=0)], A, ROWS),
    "scatter": (updates, A, ROWS),
    "argsort searchsorted": (lambda a: [sg.topk(a, 2), sg.searchsorted(sg.sort(a[0]), a, side="right")], A),
    "conv2d conv2d_backprop_input conv2d_backprop_filter": (
        with_gradients(partial(nn.conv2d, stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2)),
        *(IMAGE, FILTER, A[0]),
    ),
    "conv2d": (partial(nn.conv2d, layout="NHWC", groups=2), IMAGE, FILTER),
    "pool2d pool2d_spread": (with_gradients(lambda x: nn.avg_pool2d(x, 2, layout="NHWC")), IMAGE),
    "pool2d_winners pool2d_pick": (
        with_gradients(sg.grad(lambda x: sg.square(nn.max_pool2d(x, 3, stride=2, padding=1)).sum())),
        IMAGE,
    ),
    "iota threefry": (lambda key: sg.random.uniform(sg.random.split(key)[1], (7,)) + sg.arange(7), np.uint32([1, 2])),
    "non_max_suppression": (lambda boxes: nn.non_max_suppression(boxes, [0.5, 0.9, 0.1], 0.5), BOXES),
    "softmax standardize": (with_gradients(lambda a: nn.softmax(a, axis=0) * nn.layer_norm(a, 6)), A),
    "resample": (lambda x: nn.resize(x, (7, 3), mode="bilinear"), IMAGE),
    "attention strided_attention": (by_heads, HEADS),
    "custom": (DOUBLED, A),
    "map reduce": (training_steps, A),
}


def check(primitives, calls):
    """Eagerly and under `jit`, against the CPU backend."""
    function, *arrays = PROGRAMS[primitives]
    with sg.options(device="cpu"):
        expected = sg.tree_leaves(function(*map(sg.asarray, arrays)))
    # Suppression's result has a size that depends on data.
    for run in [function] if primitives == "non_max_suppression" else [function, sg.jit(function)]:
        for ours, theirs in zip(sg.tree_leaves(run(*map(sg.asarray, arrays))), expected, strict=True):
            assert ours.dtype == theirs.dtype
            assert_close(ours, theirs)
    return set(primitives.split()) - set(calls)


def built(name, call):
    """What version 1 promises of every call: one output, and plain sizes."""
    plain(*(spec.shape for spec in (*call.inputs, call.output)))
    function = BUILDERS[name](call)
    return lambda *arrays: np.array(function(*arrays)).astype(call.output.dtype)


class Arrays(Backend):
    """A device with memory of its own, which checks that a launch never writes to a block that it reads."""

    def limits(self, options):
        return Limits()

    def allocate(self, kind, capacity):
        return np.full(capacity, 0xFF, np.uint8)

    def free(self, memory):
        memory.handle = None

    def write(self, memory, array):
        memory.handle[: array.nbytes] = array.reshape(-1).view(np.uint8)

    def read(self, memory, spec):
        return memory.handle[: spec.nbytes].view(spec.dtype).reshape(spec.shape).copy()

    def compile(self, programs, parallel):
        return [built(*program) for program in programs]

    def prepare(self, launch, compiled, slots):
        return compiled, launch.arguments, slots

    def run(self, steps, memories):
        for function, specs, slots in steps:
            *inputs, output = (memories[slot] for slot in slots)
            assert all(output.handle is not memory.handle for memory in inputs)
            self.write(output, function(*itertools.starmap(self.read, zip(inputs, specs, strict=True))))

    def measure(self, step, memories):
        self.run([step], memories)
        return 0.0

    def synchronize(self):
        pass


def register_lowerings(backend, lower):
    """Attention's two primitives get one function, which is how a backend asks for the strided one."""
    functions = {name: partial(lower, name) for name in BUILDERS}
    functions["strided_attention"] = functions["attention"]
    for name, function in functions.items():
        sg.register_kernel(name, backend)(function)


@pytest.fixture
def calls(monkeypatch):
    """Counts calls by primitive. Backends that the test registers end with it."""
    monkeypatch.setattr(discovery, "_entries", dict(discovery._entries))
    monkeypatch.setattr(discovery, "_by_name", {})
    return Counter()


@pytest.mark.parametrize("primitives", PROGRAMS)
def test_a_backend_with_its_own_memory(calls, primitives):
    def lower(name, call, *tensors):
        calls[name if name != "attention" or type(call.attrs) is float else "strided_attention"] += 1
        return launch(Launch(name, (name, call), call.inputs, call.output), *tensors)

    sg.register_backend("arrays", lambda: [Adapter("arrays", True, Arrays)], interface_version=1)
    register_lowerings("arrays", lower)
    with sg.options(device="arrays", cpu_forward=False, strict=True):
        assert check(primitives, calls) <= {"attention"}  # the strided one takes its place


@pytest.mark.parametrize("primitives", PROGRAMS)
def test_a_backend_of_numpy_kernels(calls, primitives):
    sg.register_backend("host", lambda: [Adapter("host", True, None)], interface_version=1)
    for name in BUILDERS:
        numpy_kernel(name, "host")(lambda call, name=name: calls.update([name]) or built(name, call))
    with sg.options(device="host", cpu_forward=False, strict=True):
        assert check(primitives, calls) <= {"strided_attention"}


@pytest.mark.parametrize("primitives", PROGRAMS)
def test_kernels_registered_by_a_built_in_backends_name(backend, primitives):
    """Each reads its attributes and declines, so the built-in kernel still gives the result."""
    calls = Counter()

    def declines(name, call):
        calls[name] += 1
        return not built(name, call)

    for name in BUILDERS:
        sg.register_kernel(name, sg.ones(1).device.backend, condition=partial(declines, name))(pytest.fail)
    assert check(primitives, calls) <= {"strided_attention"}


def test_the_programs_and_kernels_cover_the_documented_primitives():
    documented = """map reduce arg_reduce scan matmul transpose slice pad concat take gather scatter argsort
    searchsorted conv2d conv2d_backprop_input conv2d_backprop_filter pool2d pool2d_winners pool2d_spread pool2d_pick
    iota threefry non_max_suppression softmax standardize attention resample strided_attention custom"""
    assert set(documented.split()) == set(BUILDERS) == set(" ".join(PROGRAMS).split())


def test_default_limits_have_the_released_types():
    released = ("bool", "int8", "uint8", "int32", "uint32", "int64", "float16", "float32")
    assert Limits().dtypes == set(map(np.dtype, released))


def test_the_example_plug_in():
    code = f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).with_name("plug_in_v1"))!r})
        import shadergrad as sg, shadergrad_torch_backend

        shadergrad_torch_backend.register()
        device = f"torch:{{len(shadergrad_torch_backend.discover()) - 1}}"  # PyTorch's CPU
        outcomes = {{case.name: case.run(device) for case in sg.testing.CASES}}
        print([outcome for outcome in outcomes.values() if outcome.error])
        for name in ("arithmetic", "matmul", "transpose", "attention"):  # the last one by decomposition
            print(outcomes[name].launches > 0 == outcomes[name].fallbacks)
    """
    result = run_python(code)
    assert result.stdout.split() == ["[]", *["True"] * 4], result.stdout + result.stderr
