"""Loss functions. `reduction` is "mean", "sum" or "none"."""

from typing import Any

from shadergrad.core.dtypes import HostArray, int64, is_float, is_integer
from shadergrad.core.engine import apply
from shadergrad.core.graph.late_float import is_known_number
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import broadcast
from shadergrad.nn.activations import log_sigmoid, log_softmax
from shadergrad.nn.arguments import as_common_floats, as_floats, as_integer, as_number
from shadergrad.ops import elementwise
from shadergrad.ops.creation import arange
from shadergrad.ops.elementwise import clip, log, log1p, maximum, where
from shadergrad.ops.gathering import require_on_host
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensors
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.normalization import LOG_SOFTMAX_AT
from shadergrad.transforms.grad_tape import Gradients, Pullback
from shadergrad.transforms.pullbacks import with_pullback

_SMALLEST_LOG = -100.0  # as in PyTorch, so that a certain and wrong prediction has a finite loss


def _reduced(operation: str, losses: Tensor, reduction: str, total_weight: Tensor | None = None) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{operation}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction == "mean":
        return losses.mean() if total_weight is None else losses.sum() / total_weight
    return losses.sum() if reduction == "sum" else losses


def _pair(operation: str, x: Any, target: Any) -> list[Tensor]:
    """Broadcasting (N, 1) against (N,) would give a wrong loss without a word, so the shapes must be equal."""
    x, target = as_common_floats(operation, x, target)
    if x.shape != target.shape:
        raise ValueError(f"{operation}: input {x.shape} and target {target.shape} differ in shape")
    return [x, target]


def _weighted(operation: str, losses: Tensor, weight: Any) -> Tensor:
    if weight is None:
        return losses
    weight = as_floats(operation, weight, losses)
    if broadcast(operation, weight.shape, losses.shape) != losses.shape:
        raise ValueError(f"{operation}: a weight of shape {weight.shape} doesn't broadcast to {losses.shape}")
    return elementwise.multiply(losses, weight)


def mse_loss(x: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """The squared error.

    >>> sg.nn.mse_loss([1.0, 3.0], [0.0, 0.0]).item()
    5.0
    """
    x, target = _pair("mse_loss", x, target)
    error = widened(x) - target
    return cast(_reduced("mse_loss", error * error, reduction), x.dtype)


def l1_loss(x: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """The absolute error.

    >>> sg.nn.l1_loss([1.0, 3.0], [0.0, 0.0]).item()
    2.0
    """
    x, target = _pair("l1_loss", x, target)
    return _reduced("l1_loss", elementwise.abs(x - target), reduction)


def _near_zero(error: Tensor, bound: float) -> Tensor:
    """For the quadratic branch, which must stay finite where it isn't taken, or its gradient would be 0 * inf."""
    return where(elementwise.abs(error) < bound, error, 0)


def _huber(error: Tensor, delta: float) -> Tensor:
    size, small = elementwise.abs(error), _near_zero(error, delta)
    return where(size < delta, 0.5 * small * small, delta * (size - 0.5 * delta))


def huber_loss(x: Any, target: Any, *, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond.

    >>> sg.nn.huber_loss([0.5, 3.0], [0.0, 0.0], reduction="none").tolist()
    [0.125, 2.5]
    """
    x, target = _pair("huber_loss", x, target)
    return _reduced("huber_loss", _huber(x - target, as_number("huber_loss", "delta", delta, 0)), reduction)


def smooth_l1_loss(x: Any, target: Any, *, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """`huber_loss / beta`, which is `l1_loss` at `beta=0`.

    >>> sg.nn.smooth_l1_loss([1.0, 3.0], [0.0, 0.0], beta=2.0, reduction="none").tolist()
    [0.25, 2.0]
    """
    x, target = _pair("smooth_l1_loss", x, target)
    beta, error = as_number("smooth_l1_loss", "beta", beta, 0), x - target
    size, small = elementwise.abs(error), _near_zero(error, beta)
    losses = where(size < beta, 0.5 * small * small / (beta + (beta == 0)), size - 0.5 * beta)
    return _reduced("smooth_l1_loss", cast(losses, x.dtype), reduction)


def _log_loss(p: Tensor, target: Tensor) -> tuple[list[Tensor], Pullback]:
    log_yes, log_no = maximum(log(p), _SMALLEST_LOG), maximum(log1p(-p), _SMALLEST_LOG)

    def pullback(arriving: Gradients) -> Gradients:
        (g,) = arriving
        assert g is not None
        return g * (p - target) / maximum(p * (1 - p), 1e-12), g * (log_no - log_yes)

    return [(target - 1) * log_no - target * log_yes], pullback


def binary_cross_entropy(x: Any, target: Any, weight: Any = None, *, reduction: str = "mean") -> Tensor:
    """For probabilities `x`; outside 0 to 1 the loss is NaN. `binary_cross_entropy_with_logits` is more accurate.

    >>> sg.nn.binary_cross_entropy([0.5, 1.0], [1.0, 1.0], reduction="none").numpy().round(3)
    array([ 0.693, -0.   ], dtype=float32)
    """
    operation = "binary_cross_entropy"
    x, target = _pair(operation, x, target)
    (losses,) = with_pullback(operation, _log_loss, widened(x), widened(target))
    return cast(_reduced(operation, _weighted(operation, losses, weight), reduction), x.dtype)


def binary_cross_entropy_with_logits(
    logits: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(logits)`, without overflow. `pos_weight` scales the positive term.

    >>> sg.nn.binary_cross_entropy_with_logits([0.0, -100.0], [1.0, 1.0], reduction="none").numpy().round(3)
    array([  0.693, 100.   ], dtype=float32)
    """
    operation = "binary_cross_entropy_with_logits"
    logits, target = _pair(operation, logits, target)
    losses = (target - 1) * log_sigmoid(-logits) - _weighted(operation, target * log_sigmoid(logits), pos_weight)
    return _reduced(operation, _weighted(operation, losses, weight), reduction)


def kl_div(x: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """The divergence of log-probabilities `x` from `target`. "batchmean" divides the sum by the batch size.

    >>> sg.nn.kl_div(sg.log([0.5, 0.5]), [1.0, 0.0], reduction="none").numpy().round(3)
    array([0.693, 0.   ], dtype=float32)
    """
    x, target = _pair("kl_div", x, target)
    shares, logs = (elementwise.exp(target), target) if log_target else (target, log(where(target == 0, 1, target)))
    losses: Tensor = shares * (logs - x)
    if reduction == "batchmean":
        return losses.sum() / (losses.shape[0] if losses.ndim else 1)
    return _reduced("kl_div", losses, reduction)


def _check_labels(values: HostArray, operation: str, classes: int, ignored: int) -> None:
    wrong = values[((values < 0) | (values >= classes)) & (values != ignored)]
    if wrong.size:
        raise IndexError(f"{operation}: label {wrong[0]} is out of range for {classes} classes")


def one_hot(labels: Any, num_classes: int = -1) -> Tensor:
    """As int64, with a new last axis. Without `num_classes` the largest label is read back, which `jit` can't do.

    >>> sg.nn.one_hot([2, 0], 3).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    (labels,), classes = as_tensors(labels), as_integer("one_hot", "num_classes", num_classes)
    if not is_integer(labels.dtype):
        raise TypeError(f"one_hot: labels must be integers, not {labels.dtype}")
    if classes == -1 and labels.size:
        classes = max(int(labels.max()), 0) + 1
    if classes < 1:
        raise ValueError(f"one_hot: num_classes must be positive, or -1 if there are labels, not {classes}")
    require_on_host(_check_labels, ("one_hot", classes, 0), labels)
    return cast(labels[..., None] == arange(classes, device=labels.device), int64)


def _class_loss(
    operation: str, scores: Any, labels: Any, weight: Any, ignored: int, reduction: str, smoothing: Any
) -> Tensor:
    """`smoothing` is `None` where the scores are log-probabilities already."""
    scores, labels = as_tensors(scores, labels)
    scores, ignored = as_floats(operation, scores), as_integer(operation, "ignore_index", ignored)
    axis = min(1, scores.ndim - 1)
    if not scores.ndim or not scores.shape[axis]:
        raise ValueError(f"{operation}: shape {scores.shape} has no classes")
    classes, before, after = scores.shape[axis], scores.shape[:axis], scores.shape[axis + 1 :]
    per_class = (classes, *(1,) * len(after))
    if weight is not None:
        weight = as_floats(operation, weight, scores)
        if weight.shape != (classes,):
            raise ValueError(f"{operation}: a weight of shape {weight.shape} doesn't match {classes} classes")

    def weighted_logs() -> Tensor:
        logs = widened(scores) if smoothing is None else log_softmax(widened(scores), axis)
        return logs if weight is None else logs * weight.reshape(per_class)

    smooths = not (smoothing is None or (is_known_number(smoothing) and smoothing == 0))
    if smoothing is not None and is_float(labels.dtype) and labels.shape == scores.shape:
        shares = labels * (1 - smoothing) + smoothing / classes if smooths else labels
        return cast(_reduced(operation, -(weighted_logs() * shares).sum(axis), reduction), scores.dtype)
    if not is_integer(labels.dtype):
        raise TypeError(f"{operation}: labels of shape {labels.shape} must be integers, not {labels.dtype}")
    if labels.shape != before + after:
        raise ValueError(
            f"{operation}: scores {scores.shape} need labels of shape {before + after}, not {labels.shape}"
        )
    require_on_host(_check_labels, (operation, classes, ignored), labels)
    labels = labels.astype(int).reshape(*before, 1, *after)
    counts, labels = labels != ignored, clip(labels, 0, classes - 1)
    if weight is None and smoothing is not None and not smooths:
        terms = where(counts, apply(LOG_SOFTMAX_AT, axis, widened(scores), labels), 0)
        return cast(_reduced(operation, -terms.reshape(before + after), reduction, counts.sum()), scores.dtype)
    # A comparison in place of a gather: its gradient is dense, so it needs no scatter.
    is_label = (labels == arange(classes, device=scores.device).reshape(per_class)) & counts
    logs = weighted_logs()
    terms = where(is_label, logs, 0)
    if smooths:
        terms = terms * (1 - smoothing) + where(counts, logs, 0) * (smoothing / classes)
    total_weight = counts.sum() if weight is None else where(is_label, weight.reshape(per_class), 0).sum()
    return cast(_reduced(operation, -terms.sum(axis), reduction, total_weight), scores.dtype)


def cross_entropy(
    logits: Any,
    labels: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """For logits of shape (batch, classes, ...), and labels that are class indices or probabilities.

    A label from the host that is no class raises `IndexError`, under `jit` too. A computed one is clamped.

    >>> sg.nn.cross_entropy([[0.0, 0.0], [0.0, 50.0]], [0, 0], reduction="none").numpy().round(3)
    array([ 0.693, 50.   ], dtype=float32)
    """
    smoothing = as_number("cross_entropy", "label_smoothing", label_smoothing, 0, 1)
    return _class_loss("cross_entropy", logits, labels, weight, ignore_index, reduction, smoothing)


def nll_loss(x: Any, labels: Any, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    """`cross_entropy` for log-probabilities.

    >>> sg.nn.nll_loss([[-1.0, -3.0]], [1]).item()
    3.0
    """
    return _class_loss("nll_loss", x, labels, weight, ignore_index, reduction, None)
