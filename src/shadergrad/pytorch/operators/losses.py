"""The losses that we have a faster form of than their decompositions."""

from typing import Any

from shadergrad import Tensor, nn
from shadergrad.pytorch.table import operator

_REDUCTIONS = ("none", "mean", "sum")


@operator("cross_entropy_loss")
def cross_entropy(
    x: Tensor, labels: Tensor, weight: Any = None, reduction: int = 1, ignore_index: int = -100, smoothing: float = 0.0
) -> Tensor:
    settings: dict[str, Any] = {"ignore_index": ignore_index, "label_smoothing": smoothing}
    return nn.cross_entropy(x, labels, weight, reduction=_REDUCTIONS[reduction], **settings)
