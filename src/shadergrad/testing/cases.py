"""A check that a device must pass, and how results are compared."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import shadergrad as sg
from shadergrad.core.dtypes import is_bool, is_float, is_integer


class Outcome(NamedTuple):
    """How a case went. `error` is `None` if it passed."""

    name: str
    error: str | None
    launches: int
    fallbacks: int


class Case(NamedTuple):
    """One check of a backend."""

    name: str
    function: Callable[[], None]

    def __repr__(self) -> str:
        return self.name

    def check(self, device: Any, *, strict: bool = False) -> None:
        """Run on `device` with forwarding off, and raise if it fails. With `strict`, a CPU fallback is a failure."""
        with sg.options(device=device, cpu_forward=False, strict=strict):
            self.function()

    def run(self, device: Any, *, strict: bool = False) -> Outcome:
        """Like `check`, but a failure is returned, with the counts of launches and fallbacks."""
        with sg.options(device=device):
            before, error = sg.stats(), None
            try:
                self.check(device, strict=strict)
                after = sg.stats()
            except Exception as failure:
                after, error = before, f"{type(failure).__name__}: {' '.join(str(failure).split())}"
        return Outcome(self.name, error, after.launches - before.launches, after.fallbacks - before.fallbacks)


def relative_error(actual: Any, expected: Any) -> float:
    """max|a - b| / max|b| over the finite expected values. It is infinite unless the shapes and the others match."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    finite = np.isfinite(expected)
    if actual.shape != expected.shape or not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return float("inf")
    difference = np.nan_to_num(np.abs(actual[finite] - expected[finite]), nan=np.inf, posinf=np.inf)
    return float(difference.max(initial=0) / max(np.abs(expected[finite]).max(initial=0), 1e-30))


def expect(condition: bool, failure: str) -> None:
    if not condition:  # not `assert`, which `python -O` removes
        raise AssertionError(failure)


def expect_values(actual: Any, expected: Any, tolerance: float = 0.0) -> None:
    actual, expected = np.asarray(actual), np.asarray(expected)
    expect(actual.shape == expected.shape, f"shape {actual.shape}, not {expected.shape}")
    if tolerance and is_float(expected.dtype):
        error = relative_error(actual, expected)
        expect(error <= tolerance, f"relative error {error:.3g}, above {tolerance:g}")
    else:
        expect(np.array_equal(actual, expected, equal_nan=True), f"{actual} is not {expected}")


def sample(shape: tuple[int, ...], dtype: Any = np.float32, seed: int = 0) -> Any:
    """Normal floats, or integers from the type's whole range."""
    rng, dtype = np.random.default_rng([seed, *shape]), np.dtype(dtype)
    if is_integer(dtype):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.standard_normal(shape)
    return np.asarray(values > 0 if is_bool(dtype) else values, dtype)
