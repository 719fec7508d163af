"""The kind "state": a function that shares, assigns, rebinds and trains, called several times.

A program is Python source. It runs on NumPy in double precision, on tensors, and on tensors under `jit`. No formula
magnifies an error much, so one tolerance serves, far below what a missed assignment would change.
"""

import random
import traceback
import warnings
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

import shadergrad as sg
from tests.differential.generator import BATCH
from tests.differential.verdict import Verdict
from tests.support import SETTINGS

TOLERANCE = 1e-3
RATE, MAX_NORM = 0.1, 0.5
PLACES = [".a", ".b", ".inner.a", ".inner.b", ".twin.a", ".items[0]", ".items[-1]", ".table['p']", ".table['q']"]
FORMULAS = ["({} + {}) * 0.5", "{} * {} * 0.5", "xp.tanh({})", "-{}", "{} * s", "{} * ((s > 0) + (s > 0.5)) * 0.5"]


@dataclass
class Program:
    source: str
    size: int
    seed: int
    cpu_forward: bool

    def __str__(self):
        return f"# new() has {self.size} elements; cpu_forward={self.cpu_forward}\n{self.source}"


def _statement(rng, modules, others):
    """One line that changes something. `others` are names of tensors, which are assigned to and never rebound."""
    places = [module + place for module in modules for place in PLACES]
    module, place, tensors = rng.choice(modules), rng.choice(places), places + others * 4
    target, a, b, c = (rng.choice(tensors) for _ in range(4))
    formula = rng.choice(FORMULAS).format(a, b)
    return rng.choice(
        [
            f"{place} = {formula}",
            f"{place} = ({place} + {a}) * 0.5",
            f"{place} = {a}",
            f"{target}[...] = {formula}",
            f"{target} *= -0.75",
            f"{target}[0] = {c}[-1]",
            f"{module}.items.append({formula}); {module}.items.pop(0)",
            f"{module}.items.reverse()",
            f"{module}.table['p'] = {module}.table.pop('p') * 0.5",
            f"{module}.inner, {module}.twin = {module}.twin, Box(a={formula}, b={c})",
            f"{module}.sign = -{module}.sign; {place} = {a} * {module}.sign",
        ]
    )


def _function(rng):
    modules = rng.choice([["m"], ["model"], ["m", "model"]])
    others = ["x", "y", "loose"]
    lines = ["def f(m, x, y, s):", "    global loose", "    norm = None"]
    for _ in range(rng.randint(1, 4)):
        module, draw = rng.choice(modules), rng.random()
        if draw < 0.2:
            a, b, c = (f"n{rng.choice(PLACES)}" for _ in range(3))
            lines.append(f"    norm = train({module}, lambda n: xp.tanh({a} * {b}) + {c} * s)")
        elif draw < 0.35:
            lines += ["    def change(n):", f"        {_statement(rng, ['n'], [])}", f"    in_grad(change, {module})"]
        else:
            lines.append(f"    {_statement(rng, modules, others)}")
    tensors = [module + place for module in modules for place in PLACES] + others
    a, b, c = (rng.choice(tensors) for _ in range(3))
    return [*lines, f"    return {rng.choice(FORMULAS).format(a, b)}, {c}, norm"]


def _state(rng):
    count = rng.choice([3, 6, 20])

    def tensor():
        return f"t[{rng.randrange(count)}]"

    def model():
        twin = rng.choice(["inner", f"Box(a={tensor()}, b={tensor()})"])
        lists = f"items=[{tensor()}, {tensor()}], table=dict(p={tensor()}, q={tensor()})"
        return f"Box(a={tensor()}, b={tensor()}, inner=inner, twin={twin}, {lists}, sign=1)"

    return [
        f"t = [new() for _ in range({count})]",
        f"inner, loose = Box(a={tensor()}, b={tensor()}), {tensor()}",
        f"model = {model()}",
        f"other = {model()}",
    ]


def _calls(rng):
    lines = ["f, kept, s = jit(f), [new()], 0.25"]

    def argument():
        return rng.choice(["new()", "new()", "new()", "kept[-1]", "kept[0]", "loose", f"model{rng.choice(PLACES)}"])

    arguments = None
    for _ in range(rng.randint(3, 5)):
        if arguments is None or rng.random() < 0.4:  # most calls are replays
            arguments = f"{rng.choice(['model', 'model', 'other'])}, {argument()}, {argument()}"
        lines.append(f"kept += [r for r in f({arguments}, {rng.choice([-0.5, 0.25, 0.75])}) if r is not None][::-1]")
        if rng.random() < 0.25:
            lines.append(_statement(rng, ["model"], ["loose", "kept[-1]"]))
    return lines


def generate(seed):
    """Seeds of one batch have the same function, and differ in what is shared and in how it is called."""
    outline, rng = random.Random(f"state {seed // BATCH}"), random.Random(f"state of {seed}")
    source = "\n".join([*_state(rng), *_function(outline), *_calls(rng)])
    return Program(source, rng.choice([1, 3, 5, 7]), seed, outline.random() < 0.3)


class Box(sg.nn.Module):
    def __init__(self, **attributes):
        vars(self).update(attributes)


def _arrays_in(model):
    inner = [model.inner.a, model.inner.b, model.twin.a, model.twin.b]
    return [model.a, model.b, *inner, *model.items, model.table["p"], model.table["q"]]


def _train_by_differences(model, terms):
    """Each term of the loss depends on one position alone, so all positions are nudged at once."""
    arrays, gradients = list({id(x): x for x in _arrays_in(model)}.values()), []
    for x in arrays:
        original, ends = x.copy(), []
        for nudge in (1e-6, -1e-6):
            x[...] = original + nudge
            ends.append(terms(model))
        x[...] = original
        gradients.append((ends[0] - ends[1]) / 2e-6)
    norm = np.linalg.norm(gradients)
    for x, g in zip(arrays, gradients, strict=True):
        x -= RATE * min(1, MAX_NORM / (norm + 1e-6)) * g
    return np.full_like(model.a, norm / 8)


def _train(model, terms):
    gradients, norm = sg.optim.clip_grad_norm(sg.grad(lambda n: terms(n).sum())(model), MAX_NORM)
    for x, g in zip(_arrays_in(model), _arrays_in(gradients), strict=True):
        x -= RATE * g
    return sg.full(model.a.shape, norm / 8)


def _in_grad(change, model):
    sg.grad(lambda n: (sg.zeros(()), change(n)), has_aux=True)(model)


_NUMPY = {"xp": np, "Box": SimpleNamespace, "train": _train_by_differences, "in_grad": lambda f, model: f(model)}
_TENSORS = {"xp": sg, "Box": Box, "train": _train, "in_grad": _in_grad}


def execute(program, library, jit=lambda f: f):
    """Every result of every call and all the state, by name."""
    rng = np.random.default_rng(program.seed)
    names = {**library, "jit": jit, "new": lambda: library["xp"].asarray(rng.uniform(-1, 1, program.size))}
    exec(program.source, names)
    groups = {"kept": names["kept"], "t": names["t"], **{name: _arrays_in(names[name]) for name in ("model", "other")}}
    return {f"{name}[{index}]": x for name, group in groups.items() for index, x in enumerate(group)}


def _first_names(results):
    first = {}
    return {name: first.setdefault(id(x), name) for name, x in results.items()}


def _difference(actual, expected, verdict):
    for name, wanted in expected.items():
        verdict.compared += wanted.size
        if not np.allclose(values := actual[name].numpy(), wanted, rtol=0, atol=TOLERANCE):
            return f"{name} is {values}, not {wanted}"
    for (name, same), wanted in zip(_first_names(actual).items(), _first_names(expected).values(), strict=True):
        if same != wanted:
            return f"{name} is the same object as {same}, and should be the same as {wanted}"
    return None


def check(program, backends):
    verdict, expected = Verdict(), execute(program, _NUMPY)
    for backend in backends:
        for mode, jit in {"eager": lambda f: f, "jit": sg.jit}.items():
            try:
                with sg.options(**SETTINGS[backend], cpu_forward=program.cpu_forward), warnings.catch_warnings():
                    warnings.filterwarnings("error", "jit|grad")
                    mismatch = _difference(execute(program, _TENSORS, jit), expected, verdict)
            except Exception:
                mismatch = traceback.format_exc(limit=-3)
            if mismatch:
                verdict.mismatches.append(f"{backend}, {mode}: {mismatch}")
    return verdict
