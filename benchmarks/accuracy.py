"""Print the worst float32 error of each family of functions, on every backend that starts here, as Markdown.

Run it with `python benchmarks/accuracy.py`. Errors are in units in the last place (ulp) of NumPy's float64 result
rounded to float32, so 0.5 is perfect. Subnormal arguments and results are left out, because GPUs may flush them.
"""

import math
from typing import NamedTuple

import numpy as np

import shadergrad as sg

BACKENDS = {
    "cpu": {"device": "cpu"},
    "webgpu": {"device": "webgpu"},
    "opengl fragment": {"device": "opengl", "gl_stage": "fragment"},
    "opengl compute": {"device": "opengl", "gl_stage": "compute"},
    "vulkan": {"device": "vulkan"},
}
SAMPLES = 20_000  # from each of the five distributions in `arguments`
TINY, HUGE = np.finfo(np.float32).smallest_normal, np.finfo(np.float32).max


class Family(NamedTuple):
    functions: str
    bound: float  # what the tests require of every device, in ulp
    limit: float = math.inf  # of the arguments' magnitude

    @property
    def label(self):
        names = ", ".join(f"`{name}`" for name in self.functions.split())
        return names if self.limit == math.inf else f"{names}, up to ±{self.limit:g}"


FAMILIES = [
    Family("add subtract multiply remainder", 0.5),
    # WGSL and GLSL promise nothing about a divisor whose reciprocal is subnormal.
    Family("divide reciprocal", 3, limit=8e37),
    Family("sqrt hypot", 3),
    Family("exp sigmoid", 16, limit=8),
    Family("exp sigmoid", 128),
    Family("expm1 sinh cosh", 4),
    Family("log log1p log2 log10", 4),
    Family("pow", 12),
    Family("sin cos", 3),
    Family("tan", 6),
    Family("asin acos atan atan2", 6),
    Family("asinh acosh atanh", 6),
    Family("tanh", 12),
    Family("erf", 8),
]
_BINARY = {"add", "subtract", "multiply", "remainder", "divide", "hypot", "pow", "atan2"}
_REFERENCES = {"erf": np.vectorize(math.erf), "sigmoid": lambda x: 1 / (1 + np.exp(-x))}


def arguments(rng):
    """Every magnitude, the ranges where functions change method, and the neighbours of 1 and of multiples of π/2."""
    signs = rng.choice([-1, 1], (3, SAMPLES))
    parts = [
        signs[0] * 2.0 ** rng.uniform(-126, 127.99, SAMPLES),
        rng.uniform(-2, 2, SAMPLES),
        rng.uniform(-100, 100, SAMPLES),
        signs[1] * (1 + signs[2] * 2.0 ** rng.uniform(-24, -1, SAMPLES)),
        np.round(2.0 ** rng.uniform(0, 20, SAMPLES)) * (math.pi / 2),
    ]
    return np.concat(parts).astype(np.float32)


def _operands(name):
    rng = np.random.default_rng(0)
    x, y = arguments(rng), rng.permutation(arguments(rng))
    if name == "pow":  # exponents that spread the results over the whole range, and small whole ones
        spread = rng.uniform(-126, 127, x.size) / np.log2(np.abs(x))
        y = np.choose(rng.integers(0, 4, x.size), [y, spread, spread.round(), rng.integers(-20, 21, x.size)])
    return [x, y.astype(np.float32)] if name in _BINARY else [x]


@np.errstate(all="ignore")
def worst_error(name, limit=math.inf):
    """In ulp, on the current device. A NaN or an infinity in the wrong place counts as an infinite error."""
    operands = _operands(name)
    exact = (_REFERENCES.get(name) or getattr(np, name))(*(x.astype(np.float64) for x in operands))
    actual = getattr(sg.nn if name == "sigmoid" else sg, name)(*operands).numpy()
    rounded = exact.astype(np.float32)
    error = np.abs(actual - exact) / np.spacing(np.abs(rounded).clip(max=0.75 * HUGE))
    error[(actual == rounded) & np.isinf(actual) | np.isnan(actual) & np.isnan(exact)] = 0
    at_range_end = (np.abs(exact) < 1.001 * TINY) | (np.abs(np.abs(exact) / HUGE - 1) < 1e-4)
    counted = ~at_range_end & np.all([np.abs(x) <= limit for x in operands], axis=0)
    return float(np.nan_to_num(error[counted], nan=math.inf, posinf=math.inf).max())


def main():
    columns = {}
    for title, settings in BACKENDS.items():
        try:
            with sg.options(cpu_forward=False, strict=True, **settings):
                columns[title] = [max(worst_error(f, row.limit) for f in row.functions.split()) for row in FAMILIES]
                print(f"- {title}: {sg.asarray(0).device.name}")
        except sg.BackendError as error:
            print(f"- {title}: left out. {error}")
    print(f"\n| Functions | {' | '.join(columns)} | Tested bound |\n|---|{'---:|' * (len(columns) + 1)}")
    for family, *errors in zip(FAMILIES, *columns.values(), strict=True):
        print(f"| {family.label} | {' | '.join(f'{error:.1f}' for error in errors)} | {family.bound:g} |")


if __name__ == "__main__":
    main()
