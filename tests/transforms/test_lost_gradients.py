"""A gradient is never dropped in silence."""

import cmath
import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shadergrad as sg
from tests.support import SETTINGS

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def in_worker(backend):
    with ThreadPoolExecutor(1) as pool:
        settings = {"cpu_forward": False, "strict": True, **SETTINGS[backend]}
        yield lambda function, *args: pool.submit(sg.options(**settings)(function), *args).result()


@sg.custom_vjp
def steep(x):
    return x


steep.defvjp(lambda x: (x, None), lambda _, g: (6 * g,))


def tripled_in_place(x):
    y = x * 2
    y *= 3
    return y


@pytest.mark.parametrize(
    "work",
    [
        lambda x: 6 * x,
        sg.jit(lambda x: 6 * x),
        lambda x: sg.jit(lambda: 6 * x)(),
        lambda x: 6 * x + sg.stop_gradient(x),
        sg.grad(lambda x: 3 * x * x),
        steep,
        tripled_in_place,
    ],
)
def test_work_in_another_thread_is_differentiated(in_worker, work):
    in_worker(work, sg.asarray(2.0))
    assert sg.grad(lambda x: x + in_worker(work, x))(sg.asarray(2.0)).item() == 7


def test_second_derivatives_through_another_thread(in_worker):
    assert sg.grad(sg.grad(lambda x: in_worker(lambda y: y * y * y, x)))(sg.asarray(2.0)).item() == 12


def test_another_thread_under_jit_is_refused(in_worker):
    with pytest.raises(sg.TracingError):
        sg.jit(sg.grad(lambda x: x + in_worker(lambda y: 6 * y, x)))(sg.asarray(2.0))


def test_two_threads_gradients_stay_apart(in_worker):
    w, both_inside = sg.asarray(2.0), threading.Barrier(2, timeout=30)

    def loss(x, factor):
        both_inside.wait()
        y = x * w * factor
        both_inside.wait()
        return y

    results = []
    thread = threading.Thread(target=lambda: results.append(in_worker(sg.grad(loss), w, 5).item()))
    thread.start()
    assert sg.grad(loss)(w, 3).item() == 6
    thread.join()
    assert results == [10]


@pytest.mark.parametrize(
    ("read", "advice"),
    [
        (math.exp, r"float\(\).*\.item\(\)"),
        (float, r"\.item\(\)"),
        (lambda x: cmath.exp(x).real, r"complex\(\).*\.item\(\)"),
        (lambda x: np.from_dlpack(x).item(), "DLPack"),
        (lambda x: pickle.loads(pickle.dumps(x)), "pickling"),
    ],
)
@pytest.mark.parametrize("threaded", [False, True])
def test_a_hidden_read_warns_once(in_worker, read, advice, threaded):
    gradient = sg.grad(lambda x: x[0] + (in_worker(read, x[1]) if threaded else read(x[1])))
    with pytest.warns(RuntimeWarning, match=advice) as caught:
        assert [gradient(sg.zeros(2)).tolist() for _ in range(2)] == [[1, 0]] * 2
    assert len(caught) == 1


def test_numpy_in_another_thread_warns(in_worker):
    with pytest.warns(RuntimeWarning, match="NumPy"):
        sg.grad(lambda x: x + in_worker(np.exp, x))(sg.asarray(0.0))


def test_plain_reads_and_formatting_are_quiet(backend):
    other, seen = sg.asarray(1.0), []

    def loss(x):
        seen.extend([x.item(), x.numpy(), x.tolist(), int(x), bool(x), round(x), str(x), f"{x:.1f}"])
        seen.extend(["%.1f" % x, float(other), float(sg.stop_gradient(x)), float(x > 0)])  # noqa: UP031
        return x * x

    value, gradient = sg.value_and_grad(loss)(sg.asarray(2.0))
    assert (float(value), float(gradient), seen[7:]) == (4, 4, ["2.0", "2.0", 1, 2, 1])
