"""The kind "updates": eager and `jit` calls that change tensors, while aliases and old results are kept.

A program is a list of statements on a few variables. NumPy runs the same statements, copying at each. All values are
integers, and each is rounded once, so every result is exact. Consecutive seeds share their type, shape and settings,
and so their shaders.
"""

import random
import traceback
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np

import shadergrad as sg
from shadergrad.core.planning import reuse
from tests.differential.generator import BATCH
from tests.differential.runner import buffers_filled_with_nan
from tests.differential.verdict import Verdict
from tests.support import SETTINGS

VARIABLES = "abcd"
_DTYPES = ["float32"] * 4 + ["int32", "float16", "bfloat16", "int8", "uint8", "int64"]

# x is assigned to. y and z are any variables, perhaps x. All are n × n. i and j are ints, and p and q are tensors
# with the same values. `picks` is a tensor of two rows, which may be one row twice.
_UPDATES = [
    "{x}[{i}] = {y}[{j}]",
    "{x}[:, {i}] = {k}",
    "{x}[{p}] = {y}[{j}]",
    "{x}[{i}, picks] = {k}",
    "{x}[picks] += 1",
    "{x}[1:] = {x}[:-1]",
    "{x}[::-1] = {y}",
    "{x}[{i}], {x}[{j}] = {x}[{j}], {x}[{i}]",
    "{x} += {y}",
    "{x} -= {y}[{j}]",
    "{x} *= 2",
    "{x} += {y}.T",
    "{x} = at_set({y}, {i}, {z}[{j}])",
    "{x} = at_set({x}, {p}, {k})",
    "{x} = at_add({x}, picks, {y}[{j}])",
    "{x} = update_slice({x}, {y}[:1, :3], ({p}, {q}))",
    "{x} = update_slice({y}, {z}[:1, :3], ({p}, {j}))",
    "{x} = {x}.T + 2 * {x}",
    "{x} = {y} + {z}",
]
_ALIASES = [
    "{x} = {y}",
    "{x} = {y}.copy()",
    "{x} = {y}[...]",
    "{x} = {y}.reshape(-1).reshape({y}.shape)",
    "{x} = {y}.T",
    "{x} = full({k}); {x}[{i}] = 1; {x} *= 2",
    "{x}, {y} = {y}, {x}",
    "{x}[...], {y}[...] = {y}.copy(), {x}.copy()",
    "kept.append({x}.copy())",
    "kept.append({x}.reshape(-1))",
    "kept.append({x}[{i}])",
]
_ONLY_EAGER = ["{x} = placed({y})", "kept.append(read({x}))", "kept.append(placed({x}))", "del kept[:1]"]


class Program(NamedTuple):
    seed: int
    dtype: str
    size: int
    options: dict
    fills_buffers: bool
    text: str

    def __str__(self):
        return f"{self.dtype}[{self.size}, {self.size}] with {self.options}\n{self.text}"


def _statement(rng, forms, size):
    x, y, z = (rng.choice(VARIABLES[: rng.choice([2, 4])]) for _ in range(3))
    i, j = rng.randrange(size), rng.randrange(size)
    return rng.choice(forms).format(x=x, y=y, z=z, i=i, j=j, k=rng.randrange(4), p=f"rows[{i}]", q=f"rows[{j}]")


def _function(rng, name, forms, size):
    """Its definition, and a call. Variables that aren't passed are captured, and assigned to only in place."""
    passed = ", ".join(VARIABLES[: rng.randint(1, len(VARIABLES))])
    body = ["kept = []", *(_statement(rng, forms, size) for _ in range(rng.randint(1, 4)))]
    captured = [f"{variable} = state[{variable!r}]" for variable in VARIABLES if variable not in passed]
    results = rng.sample(VARIABLES, rng.randint(0, 2))
    lines = [f"def {name}({passed}, picks):", *captured, *body, f"return [{', '.join(results)}], kept"]
    call = f"[{', '.join(results)}], more = {name}({passed}, picks); kept += more"
    return "@jit\n" + "\n    ".join(lines), call


def generate(seed):
    shared, rng = random.Random(f"updates {seed // BATCH}"), random.Random(f"updates {seed}")
    dtype, size = shared.choice(_DTYPES), shared.choice([17, 19, 20])
    options = {"cpu_forward": shared.random() < 0.15, "fast_kernels": shared.random() < 0.8}
    forms = shared.sample(_UPDATES, 5) * 2 + shared.sample(_ALIASES, 4)
    functions = [_function(rng, f"f{number}", forms, size) for number in range(2)]
    lines = [definition for definition, _ in functions]
    for _ in range(rng.randint(6, 12)):
        is_call = rng.random() < 0.4
        lines.append(rng.choice(functions)[1] if is_call else _statement(rng, forms + _ONLY_EAGER, size))
        if rng.random() < 0.2:
            lines.append(lines[-1])
    return Program(seed, dtype, size, options, shared.random() < 0.5, "\n".join(lines))


class _Value:
    """A NumPy array that behaves as a tensor does: no two of these ever share memory."""

    def __init__(self, array):
        self.array = np.array(array)

    shape = property(lambda self: self.array.shape)
    T = property(lambda self: _Value(self.array.T))

    def __array__(self, dtype=None, copy=None):
        return self.array.copy()

    def __getitem__(self, key):
        return _Value(self.array[key])

    def __setitem__(self, key, value):
        self.array[key] = np.asarray(value)

    def copy(self):
        return _Value(self.array)

    def reshape(self, shape):
        return _Value(self.array.reshape(shape))

    def _with(self, function, other):
        return function(self.array, np.asarray(other).astype(self.array.dtype))

    def _assigned(self, function, other):
        self.array = self._with(function, other)
        return self

    def __add__(self, other):
        return _Value(self._with(np.add, other))

    def __rmul__(self, other):
        return _Value(self._with(np.multiply, other))

    def __iadd__(self, other):
        return self._assigned(np.add, other)

    def __isub__(self, other):
        return self._assigned(np.subtract, other)

    def __imul__(self, other):
        return self._assigned(np.multiply, other)


def _at_set(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def _at_add(x, key, value):
    """Updates of one row are added up before they are rounded."""
    wide = x.array.astype(np.int64 if x.array.dtype.kind in "iu" else np.float64)
    np.add.at(wide, key, value.array.astype(wide.dtype))
    return _Value(wide.astype(x.array.dtype))


def _update_slice(x, update, starts):
    first = [min(start, room - size) for start, room, size in zip(starts, x.shape, update.shape, strict=True)]
    return _at_set(x, tuple(slice(a, a + size) for a, size in zip(first, update.shape, strict=True)), update)


_NUMPY = {
    "jit": lambda function: function, "tensor": _Value, "index": np.asarray, "placed": _Value.copy, "read": np.asarray,
    "at_set": _at_set, "at_add": _at_add, "update_slice": _update_slice,
}  # fmt: skip
_OURS = {
    "jit": sg.jit, "tensor": sg.asarray, "index": sg.asarray, "placed": lambda x: x.to_device(x.device),
    "read": lambda x: x.numpy(), "at_set": lambda x, key, value: x.at[key].set(value),
    "at_add": lambda x, key, value: x.at[key].add(value), "update_slice": sg.dynamic_update_slice,
}  # fmt: skip


def execute(program, functions):
    """Every variable and everything kept, as they are at the end."""
    rng, size = np.random.default_rng(program.seed), program.size
    dtype = getattr(sg, program.dtype)
    arrays = rng.integers(0, 4, (len(VARIABLES), size, size)).astype(dtype)
    names = {name: functions["tensor"](array) for name, array in zip(VARIABLES, arrays, strict=True)}
    # The functions capture the tensors that the variables start with, whatever those are bound to later.
    names["state"] = {name: names[name] for name in VARIABLES[1:]}
    names["rows"] = [functions["index"](np.int32(row)) for row in range(size)]
    names["picks"] = functions["index"](rng.integers(-2, 2, 2, dtype=np.int32))
    names["full"] = lambda value: functions["tensor"](np.full((size, size), value, dtype))
    names |= {"kept": [], **functions}
    with np.errstate(all="ignore"):
        exec(program.text, names)
    finals = {name: names[name] for name in VARIABLES} | {f"state {name}": x for name, x in names["state"].items()}
    finals |= {f"kept[{place}]": x for place, x in enumerate(names["kept"])}
    names.clear()
    return {name: np.asarray(x) for name, x in finals.items()}


@contextmanager
def reusing_any_size():
    """Tensors of a few hundred bytes take the ways that only large ones take otherwise."""
    least = reuse.MIN_BYTES, reuse.MIN_PATCHED_BYTES
    sg.empty_cache()
    reuse.MIN_BYTES = reuse.MIN_PATCHED_BYTES = 1
    try:
        yield
    finally:
        reuse.MIN_BYTES, reuse.MIN_PATCHED_BYTES = least
        sg.empty_cache()


def _is_same(a, b):
    return a.dtype == b.dtype and np.array_equal(a.astype(np.float64), b.astype(np.float64), equal_nan=True)


def check(program, backends):
    verdict, expected = Verdict(), execute(program, _NUMPY)
    for backend in backends:
        try:
            with sg.options(**SETTINGS[backend], **program.options), reusing_any_size():
                is_filled = program.fills_buffers and backend != "cpu"
                with buffers_filled_with_nan(sg.asarray(0).device) if is_filled else nullcontext():
                    found = execute(program, _OURS)
        except Exception:
            verdict.mismatches.append(f"{backend}: {traceback.format_exc(limit=-3)}")
            continue
        verdict.compared += sum(x.size for x in found.values())
        for name, right in expected.items():
            if name not in found or not _is_same(found[name], right):
                verdict.mismatches.append(f"{backend}: {name} is\n{found.get(name)}\nand not\n{right}")
                break
    return verdict
