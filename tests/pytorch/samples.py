"""PyTorch's own samples for each operator, through the front end: values and gradients against eager PyTorch."""

import functools
import warnings
from typing import NamedTuple

import numpy as np
import torch
from torch._functorch.aot_autograd import aot_function, make_boxed_func
from torch.utils import _pytree as pytree

import shadergrad as sg
from shadergrad.pytorch.backend import Compilers
from shadergrad.pytorch.interpreter import Interpreter, entry_of, name_of
from shadergrad.pytorch.placement import is_free
from shadergrad.pytorch.values import from_torch, to_torch

# Of each element: this share of its own size, and a tenth of it of the largest finite one's, or of 1.
TOLERANCE = 1e-4

PASSES, SHAPES_ONLY, MISSING, UNTRACED, FAILS, WRONG = "passes", "shapes only", "missing", "untraced", "fails", "wrong"
_WORST_FIRST = (WRONG, FAILS, MISSING, UNTRACED, SHAPES_ONLY, PASSES)

# `convert` keeps these whole where `torch.compile` doesn't, or they change an input. So they go through it as well.
_ALSO_CONVERTED = {
    "matmul", "nn.functional.linear", "nn.functional.rms_norm", "nn.functional.cross_entropy",
    "nn.functional.scaled_dot_product_attention", "nn.functional.batch_norm", "nn.functional.instance_norm",
    "native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update", "nn.functional.interpolate",
    "nn.functional.grid_sample", "index_put",
}  # fmt: skip

# Singular vectors and eigenvectors are known only up to their signs, so these are compared as their samples say.
_UP_TO_SIGNS = {"svd", "linalg.svd", "linalg.eigh"}

# Where PyTorch's gradient isn't the derivative, and a converted module's is.
OTHER_GRADIENTS = {
    "as_strided_scatter": "overwritten elements get one",
    "linalg.pinv.hermitian": "it reads the whole matrix, which matters if that isn't symmetric",
    **dict.fromkeys(["cholesky_inverse", "cholesky_solve"], "the factor's unread triangle gets one"),
    **dict.fromkeys([f"nn.functional.max_unpool{rank}d" for rank in (1, 2, 3)], "overwritten equal indices get one"),
}


class Verdict(NamedTuple):
    outcome: str
    detail: str = ""


class Mismatch(AssertionError):
    pass


@functools.cache
def operators():
    """Those that take float32 on the CPU, by name."""
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db if torch.float32 in op.supported_dtypes("cpu")}


def _first_line(error):
    return f"{type(error).__name__}: {next(iter(str(error).strip().splitlines()), '')}"[:200]


def _compare(what, actual, expected, exact, *, values=True):
    """`exact()` gives the result in double precision, or `None`. It decides where PyTorch's own rounding is large."""
    if not isinstance(expected, torch.Tensor):
        if not (actual == expected or np.isclose(actual, expected, TOLERANCE, equal_nan=True)):
            raise Mismatch(f"{what} is {actual}, not {expected}")
        return
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise Mismatch(f"{what} is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}")
    if not values:
        return
    actual, expected = actual.detach().to_dense(), expected.detach().to_dense()
    if not (expected.is_floating_point() or expected.is_complex()):
        is_close = actual == expected
    else:
        sizes = expected.abs().nan_to_num(0, 0, 0).flatten()
        tolerance = max(TOLERANCE, 2 * torch.finfo(expected.dtype).eps)
        largest = max(float(sizes.max()) if sizes.numel() else 0, 1)
        is_close = torch.isclose(actual, expected, tolerance, tolerance / 10 * largest, equal_nan=True)
        if not is_close.all() and (truth := exact()) is not None and truth.shape == expected.shape:
            own_error = float((expected - truth.detach()).abs().nan_to_num(0, 0, 0).max())
            is_close |= (actual - truth).abs() <= 2 * own_error
    if not is_close.all():
        raise Mismatch(f"{what} has {actual[~is_close][:3].tolist()} for {expected[~is_close][:3].tolist()}")


class _Sample:
    """One call of an operator, as a function of its tensors."""

    def __init__(self, op, sample):
        # Without the wrapper that seeds PyTorch's generator, which can't be traced.
        self._op, self._pick = op.op, sample.output_process_fn_grad if op.name in _UP_TO_SIGNS else lambda x: x
        self._leaves, self._spec = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        self._leaves = [tuple(x) if isinstance(x, torch.Size) else x for x in self._leaves]
        self._tensors = [x for x in self._leaves if isinstance(x, torch.Tensor)]

    def tensors(self):
        """New ones with the same strides and offsets, since a call may write to them."""
        return [_replica(x) for x in self._tensors]

    def __call__(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self._leaves]
        first, args, kwargs = pytree.tree_unflatten(leaves, self._spec)
        return tuple(pytree.tree_leaves(self._pick(self._op(first, *args, **kwargs))))


def _replica(x):
    if x.layout is not torch.strided:
        return x.detach().clone().requires_grad_(x.requires_grad)
    copy = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
    return copy.requires_grad_(x.requires_grad)


def _seeds(results):
    generator = torch.Generator().manual_seed(0)
    return {
        place: torch.randn(y.shape, dtype=y.dtype, generator=generator)
        for place, y in enumerate(results)
        if isinstance(y, torch.Tensor) and y.requires_grad
    }


def _gradients(results, seeds, tensors):
    sources = [x for x in tensors if x.requires_grad]
    pairs = [(results[place], seed) for place, seed in seeds.items() if results[place].requires_grad]
    if not pairs:
        return [torch.zeros_like(x) for x in sources]
    outputs, given = zip(*pairs, strict=True)
    return torch.autograd.grad(outputs, sources, given, allow_unused=True, materialize_grads=True)


class _Recorder(Compilers):
    """Keeps the graphs, and notes whether an error comes from running one."""

    def __init__(self, is_in_order):
        super().__init__()
        self.is_in_order = is_in_order  # the graph's inputs are the sample's tensors
        self.graphs, self.has_failed = [], False

    def _watched(self, compile_graph, module, inputs):
        self.graphs.append(module)
        self.has_failed = True
        program = compile_graph(module, inputs)
        self.has_failed = False

        def run(arguments):
            self.has_failed = True
            results = program(arguments)
            self.has_failed = False
            return results

        run._boxed_call = True
        return run

    def _forward(self, module, inputs):
        return self._watched(super()._forward, module, inputs)

    def _backward(self, module, inputs):
        return self._watched(super()._backward, module, inputs)

    def nodes(self, graphs=None):
        return [node for module in self.graphs[:graphs] for node in module.graph.nodes if node.op == "call_function"]


class _InPyTorch:
    def hooks(self):
        return {"fw_compiler": lambda module, _: make_boxed_func(module)}


def _with_aot(recorder, sample):
    """Without Dynamo, which only takes time here."""
    return aot_function(sample, **recorder.hooks())


def _with_dynamo(recorder, sample):
    """For shapes that depend on data, which need its symbols."""
    torch._dynamo.reset()
    backend = torch._dynamo.backends.common.aot_autograd(**recorder.hooks())
    return torch.compile(sample, backend=backend, fullgraph=True, dynamic=False)


def _our_gradients(function, tensors, seeds):
    """By `sg.vjp`, as a converted module has them. `function` takes and gives our tensors."""
    ours, places = [from_torch(x) for x in tensors], [place for place, x in enumerate(tensors) if x.requires_grad]

    def chosen(*sources):
        given = dict(zip(places, sources, strict=True))
        results = function(*(given.get(place, x) for place, x in enumerate(ours)))
        return [results[place] for place in seeds]

    pullback = sg.vjp(chosen, *(ours[place] for place in places))[1]
    # For a real function of complex values, PyTorch's gradients are the conjugates of ours.
    return [to_torch(g).conj() for g in pullback([from_torch(seed.conj()) for seed in seeds.values()])]


def _interpreted(module):
    nodes = [node for node in module.graph.nodes if node.op not in ("placeholder", "output")]
    inputs, outputs = module.graph.find_nodes(op="placeholder"), module.graph.output_node().args[0]
    interpreter = Interpreter(module, nodes, set(outputs))
    return lambda *tensors: list(map(interpreter.run(zip(inputs, tensors, strict=True)).get, outputs))


class _Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


class _Reference:
    """What eager PyTorch gives."""

    def __init__(self, sample):
        self._sample, self.inputs = sample, sample.tensors()
        self.results = sample(*self.inputs)
        self.seeds = _seeds(self.results)
        self.gradients = _gradients(self.results, self.seeds, self.inputs) if self.seeds else ()

    def _exact(self, kind, place):
        tensors = self._sample.tensors()
        tensors = [x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x for x in tensors]
        try:
            results = self._sample(*tensors)
            seeds = {place: seed.to(results[place].dtype) for place, seed in self.seeds.items()}
            return (results if kind == "results" else _gradients(results, seeds, tensors))[place]
        except RuntimeError:
            return None

    def compare(self, kind, found, *, values=True, route=""):
        for place, pair in enumerate(zip(found, getattr(self, kind), strict=True)):
            exact = functools.partial(self._exact, kind, place) if kind != "inputs" else lambda: None
            _compare(f"{route}{kind}[{place}]", *pair, exact, values=values)


def _check_converted(op, sample, recorder, reference):
    if op.name in _ALSO_CONVERTED:
        function = sg.pytorch.convert(_Module(sample), sample.tensors())
        reference.compare("results", map(to_torch, function(*map(from_torch, sample.tensors()))), route="converted ")
    elif recorder.is_in_order and all(map(entry_of, recorder.nodes(1))):
        function = _interpreted(recorder.graphs[0])
    else:
        return
    if reference.seeds and op.full_name not in OTHER_GRADIENTS:
        reference.compare("gradients", _our_gradients(function, sample.tensors(), reference.seeds), route="converted ")


def _run(sample, compiled, recorder, reference):
    tensors = sample.tensors()
    results = compiled(recorder, sample)(*tensors)
    gradients = _gradients(results, reference.seeds, tensors) if reference.seeds else ()
    return {"results": results, "inputs": tensors, "gradients": gradients}


def _is_fault_of_tracing(sample, compiled, reference):
    """Whether PyTorch itself goes wrong on the graphs, with none of the decompositions."""
    try:
        for kind, found in _run(sample, compiled, _InPyTorch(), reference).items():
            reference.compare(kind, found)
    except Exception:
        return True
    return False


def _judge(op, sample, recorder, reference, found):
    entries = {node: entry_of(node) for node in recorder.nodes()}
    missing = sorted({name_of(node) for node, entry in entries.items() if entry is None and not is_free(node)})
    is_random = any(
        entry.is_random if entry else torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        for node, entry in entries.items()
    )
    values = not is_random and not op.name.startswith(("empty", "new_empty"))
    for kind, tensors in found.items():
        reference.compare(kind, tensors, values=values)
    if missing or not recorder.graphs:
        return Verdict(MISSING, ", ".join(missing)) if missing else Verdict(UNTRACED, "no graph")
    if values:
        _check_converted(op, sample, recorder, reference)
    return Verdict(PASSES if values else SHAPES_ONLY)


def check_sample(op, sample):
    """`None` if eager PyTorch refuses it."""
    try:
        reference = _Reference(sample)
    except Exception:
        return None
    for compiled in (_with_aot, _with_dynamo):
        recorder, found = _Recorder(is_in_order=compiled is _with_aot), None
        try:
            found = _run(sample, compiled, recorder, reference)
            return _judge(op, sample, recorder, reference, found)
        except Exception as error:
            reason = str(error) if isinstance(error, Mismatch) else _first_line(error)
            if found or recorder.has_failed:
                if _is_fault_of_tracing(sample, compiled, reference):
                    return Verdict(UNTRACED, f"PyTorch's own graph is faulty: {reason}")
                return Verdict(WRONG if isinstance(error, Mismatch) else FAILS, reason)
    return Verdict(UNTRACED, reason)


def _stays_on_the_cpu(sample):
    """Where there is CUDA, some samples of `to` and of the functions that make tensors go there."""
    devices = (getattr(x, "device", x) for x in pytree.tree_leaves((sample.input, sample.args, sample.kwargs)))
    return not any(str(device).startswith("cuda") for device in devices if isinstance(device, torch.device | str))


def check(name, count):
    """The worst verdict on up to `count` of an operator's samples, spread evenly over them."""
    op = operators()[name]
    torch.manual_seed(0)
    has_gradient = op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")
    with warnings.catch_warnings(action="ignore"), sg.options(strict=False):
        samples = list(filter(_stays_on_the_cpu, op.sample_inputs_func(op, "cpu", torch.float32, has_gradient)))
        places = np.unique(np.linspace(len(samples) - 1, 0, min(count, len(samples))).round().astype(int))
        verdicts = []
        for place in places.tolist():
            if verdict := check_sample(op, _Sample(op, samples[place])):
                is_fault = verdict.outcome in (WRONG, FAILS)
                verdicts.append(verdict._replace(detail=f"sample {place}: {verdict.detail}") if is_fault else verdict)
                if verdict.outcome not in (PASSES, SHAPES_ONLY):
                    break
    return min(verdicts, key=lambda x: _WORST_FIRST.index(x.outcome), default=Verdict(UNTRACED, "no sample runs"))
