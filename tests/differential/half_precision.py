"""The kind "half-precision": random ONNX graphs, as float16 files and under `precision="float16"`.

A graph is a chain of blocks, each in one of the spellings that exporters use. Its rows are ordinary, large, tiny or
constant. ONNX Runtime on the CPU gives the answer, and `half_precision_oracle` what rounding may add to it.
"""

import traceback
from typing import NamedTuple

import numpy as np
import onnx

import shadergrad as sg
from tests.differential.generator import BATCH
from tests.differential.half_precision_blocks import Builder, chain
from tests.differential.half_precision_oracle import allowed_error
from tests.differential.verdict import Verdict
from tests.onnx.building import results, runtime
from tests.support import SETTINGS

_RECIPES = 400  # a long run meets each again, with other sizes and values, and finds its shaders compiled


class Program(NamedTuple):
    model: onnx.ModelProto
    feeds: dict
    precision: str
    rounded: dict  # the values that may be rounded, and to which type

    def __str__(self):
        feeds = "".join(f"\n{name} = {value.tolist()}" for name, value in self.feeds.items())
        return f"precision={self.precision!r}\n{onnx.printer.to_text(self.model.graph)}{feeds}"


def generate(seed):
    """The seeds of a batch share their graph, and differ in sizes, weights and feeds."""
    recipe = np.random.default_rng([seed // BATCH % _RECIPES, 16])
    is_half_file = recipe.random() < 0.5
    builder = Builder(recipe, np.random.default_rng([seed, 16]), np.float16 if is_half_file else np.float32)
    model = builder.model(chain(builder))
    return Program(model, builder.feeds, "float32" if is_half_file else "float16", builder.rounded)


def _judge(actual, expected, allowed):
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"the output is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    with np.errstate(invalid="ignore"):
        is_right = (abs(actual.astype(float) - expected) <= allowed) | np.isinf(allowed)
    if len(wrong := np.argwhere(~is_right)):
        at = tuple(wrong[0].tolist())
        return (
            f"{len(wrong)} of {actual.size} elements are wrong: "
            f"at {at} it is {actual[at]}, not within {allowed[at]:.3g} of {expected[at]}"
        )
    return None


def check(program, backends):
    verdict = Verdict()
    (expected,) = runtime(program.model)(program.feeds)
    allowed = allowed_error(program, expected)
    model = sg.onnx.load(program.model, precision=program.precision)
    for backend in backends:
        try:
            with sg.options(**SETTINGS[backend], cpu_forward=False, strict=True):
                (actual,) = results(model, program.feeds)
        except Exception:
            verdict.mismatches.append(f"{backend}: {traceback.format_exc(limit=-3)}")
            continue
        verdict.compared += actual.size
        verdict.undecided += int(np.isinf(allowed).sum())
        if mismatch := _judge(actual, expected, allowed):
            verdict.mismatches.append(f"{backend}: {mismatch}")
    return verdict
