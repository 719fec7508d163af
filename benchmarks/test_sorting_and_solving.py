"""Sorts and solvers against PyTorch on CUDA. On both sides a solver waits to learn whether it must raise."""

import functools

import numpy as np
import pytest

import shadergrad as sg
from benchmarks.measuring import normal, on_device, sized, torch_on_cuda
from tests.support import using


def to_sort():
    x = normal(sized(10**7, 5000))
    return [x], np.sort(x)


def to_order():
    order = np.random.default_rng(0).permutation(sized(10**7, 5000))
    x = np.empty(len(order), np.float32)
    x[order] = np.arange(len(order)) - len(order) // 2
    return [x], order


def to_choose_from():
    x = normal(*sized((32, 128000), (2, 5000)))
    return [x], np.sort(x)[:, :-51:-1]


def to_factorise():
    n = sized(2048, 40)
    x = normal(n, n)
    a = x @ x.T / n + np.eye(n, dtype=np.float32)
    return [a], np.linalg.cholesky(a)


def systems(*shape):
    """Well conditioned, with rows in an order that needs pivoting."""
    n = shape[-1]
    a = (normal(*shape) / n**0.5 + 3 * np.eye(n, dtype=np.float32))[..., np.random.default_rng(0).permutation(n), :]
    b = normal(*shape[:-1], 1)
    return [np.ascontiguousarray(a), b], np.linalg.solve(a, b)


def sort(xp, x):
    """PyTorch always finds the indices too."""
    return sg.sort(x) if xp is sg else xp.sort(x).values


def solve(xp, a, b):
    return xp.linalg.solve(a, b)


# A function of a library and its tensors, and what makes the inputs and the right result.
PROBLEMS = {
    "sort": (sort, to_sort),
    "argsort": (lambda xp, x: xp.argsort(x, stable=True), to_order),
    "top 50": (lambda xp, x: xp.topk(x, 50).values, to_choose_from),
    "cholesky": (lambda xp, a: xp.linalg.cholesky(a), to_factorise),
    "solve": (solve, lambda: systems(*sized((2048, 2048), (40, 40)))),
    "solve many": (solve, lambda: systems(sized(10000, 20), 16, 16)),
}


@functools.lru_cache(1)
def problem(name):
    return PROBLEMS[name][1]()


@pytest.mark.parametrize("contender", ["vulkan", "webgpu", "PyTorch CUDA"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_sorting_and_solving(bench, report, name, contender):
    function, (arrays, expected) = PROBLEMS[name][0], problem(name)
    work, settings = f"{name} {arrays[0].shape}", {"expected": expected, "tolerance": 3e-5, "calls": sized(8, 1)}
    if contender == "PyTorch CUDA":
        torch = torch_on_cuda(report, work, contender)
        run = functools.partial(function, torch, *(torch.tensor(x).cuda() for x in arrays))
        bench(work, contender, run, wait=torch.cuda.synchronize, **settings)
        return
    with using(contender):
        run = functools.partial(sg.jit(functools.partial(function, sg)), *map(on_device, arrays))
        bench(work, contender, run, **settings)
