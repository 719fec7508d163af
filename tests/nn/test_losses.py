import functools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from tests.nn.reference import check_gradients, normal
from tests.support import assert_close, assert_same

SCORES, OTHERS = normal(4, 5) * 3, normal(4, 5, seed=1)
SHARES, OTHER_SHARES = (torch.tensor(x).softmax(1).numpy() for x in (SCORES / 3, OTHERS))
LABELS, WEIGHT = np.array([4, 0, -100, 2]), np.float32([1, 2, 0.5, 3, 1.5])


def with_settings(name, *fixed, **settings):
    """Our function and PyTorch's, with arguments that aren't differentiated."""

    def for_torch(value):
        if not isinstance(value, np.ndarray):
            return value
        return torch.tensor(value, dtype=torch.float64 if value.dtype.kind == "f" else torch.int64)

    return (
        lambda *x: getattr(sg.nn, name)(*x, *fixed, **settings),
        lambda *x: getattr(F, name)(*x, *map(for_torch, fixed), **{k: for_torch(v) for k, v in settings.items()}),
    )


LOSSES = [
    ("mse_loss", (SCORES, OTHERS), (), {}),
    ("l1_loss", (SCORES, OTHERS), (), {}),
    ("huber_loss", (SCORES, OTHERS), (), {"delta": 2.0}),
    ("smooth_l1_loss", (SCORES, OTHERS), (), {"beta": 2.0}),
    ("smooth_l1_loss", (SCORES, OTHERS), (), {"beta": 0.0}),
    ("binary_cross_entropy", (SHARES, OTHER_SHARES), (WEIGHT,), {}),
    ("binary_cross_entropy_with_logits", (SCORES * 20, SHARES), (WEIGHT,), {"pos_weight": WEIGHT[::-1].copy()}),
    ("kl_div", (SCORES, SHARES), (), {}),
    ("kl_div", (SCORES, OTHERS), (), {"log_target": True}),
    ("cross_entropy", (SCORES,), (LABELS,), {}),
    ("cross_entropy", (SCORES,), (LABELS, WEIGHT), {"label_smoothing": 0.2}),
    ("cross_entropy", (normal(2, 5, 2),), (np.uint8([[4, 255], [0, 0]]),), {"ignore_index": 255}),
    ("cross_entropy", (SCORES[0],), (np.array(3),), {}),
    ("cross_entropy", (SCORES, SHARES), (WEIGHT,), {"label_smoothing": 0.1}),
    ("nll_loss", (SCORES,), (LABELS % 5, WEIGHT), {"ignore_index": 0}),
]


@pytest.mark.costly
@pytest.mark.filterwarnings("ignore:reduction")
@pytest.mark.parametrize(("name", "arrays", "fixed", "settings"), LOSSES)
def test_losses(backend, name, arrays, fixed, settings):
    for reduction in ("mean", "sum", "none") if backend == "cpu" else ("mean",):
        check_gradients(*with_settings(name, *fixed, reduction=reduction, **settings), *arrays)


def test_second_derivatives(on_cpu):
    check_gradients(*with_settings("cross_entropy", LABELS), SCORES, second_order=True)
    check_gradients(*with_settings("binary_cross_entropy", OTHER_SHARES), SHARES, second_order=True)
    check_gradients(*with_settings("binary_cross_entropy_with_logits", SHARES), SCORES * 0, second_order=True)


@pytest.mark.gpu
def test_certain_predictions_stay_finite(backend):
    check_gradients(*with_settings("binary_cross_entropy", np.float32([0, 1, 1, 0])), np.float32([0, 1, 0, 1]))
    check_gradients(*with_settings("cross_entropy", np.array([1, 0])), np.float32([[900, 0, -np.inf], [1, 2, -np.inf]]))
    check_gradients(*with_settings("kl_div", np.float32([[0, 1]]), reduction="batchmean"), np.float32([[-3, -1]]))


@pytest.mark.parametrize("transform", [lambda f: f, lambda f: sg.jit(sg.grad(f))], ids=["eager", "jit of grad"])
def test_a_label_that_is_no_class(either_placement, transform):
    loss = transform(sg.nn.cross_entropy)
    loss(SCORES, LABELS)
    for label in (5, -1, 2**40):
        with pytest.raises(IndexError, match=f"^cross_entropy: label {label} is out of range for 5 classes"):
            loss(SCORES, np.array([0, label, 0, 0]))


def test_a_computed_label_is_clamped(backend):
    loss = sg.jit(lambda labels: sg.nn.cross_entropy(SCORES, labels * 3))
    assert_close(loss(np.array([-1, 0, 1, 2])), F.cross_entropy(torch.tensor(SCORES), torch.tensor([0, 0, 3, 4])))


@pytest.mark.parametrize(
    ("name", "arguments", "settings", "error"),
    [
        ("mse_loss", (SCORES[:, :1], SCORES[:, 0]), {}, ValueError),
        ("l1_loss", (SCORES, SCORES), {"reduction": "max"}, ValueError),
        ("huber_loss", (SCORES, SCORES), {"delta": -1}, ValueError),
        ("binary_cross_entropy", (SHARES, SHARES, WEIGHT[:4]), {}, ValueError),
        ("cross_entropy", (SCORES, LABELS[:3]), {}, ValueError),
        ("cross_entropy", (SCORES, LABELS * 1.0), {}, TypeError),
        ("cross_entropy", (SCORES, LABELS, WEIGHT[:4]), {}, ValueError),
        ("cross_entropy", (SCORES[:, :0], LABELS), {}, ValueError),
        ("cross_entropy", (SCORES, LABELS), {"label_smoothing": 2}, ValueError),
        ("nll_loss", (SCORES, SHARES), {}, TypeError),
    ],
)
def test_bad_arguments(on_cpu, name, arguments, settings, error):
    with pytest.raises(error, match=f"^{name}: "):
        functools.partial(getattr(sg.nn, name), **settings)(*arguments)


def test_one_hot(backend):
    labels = np.array([[2, 0], [3, 3]])
    for classes in (-1, 6):
        assert_same(sg.nn.one_hot(labels, classes), F.one_hot(torch.tensor(labels), classes))
    with pytest.raises(IndexError, match="one_hot: label 3 is out of range for 3 classes"):
        sg.jit(lambda labels: sg.nn.one_hot(labels, 3))(labels)
    with pytest.raises(TypeError, match="must be integers"):
        sg.nn.one_hot(labels / 2, 3)
