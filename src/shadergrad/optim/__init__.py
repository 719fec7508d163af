"""Optimisers, with PyTorch's update rules, and learning rate schedules."""

from shadergrad.core.pickling import publish as _publish
from shadergrad.optim.loss_scaling import LossScaler
from shadergrad.optim.optimizers import SGD, Adam, AdamW, Optimizer, clip_grad_norm
from shadergrad.optim.schedules import cosine_decay, exponential_decay, linear_schedule, step_decay, warmup

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "LossScaler",
    "Optimizer",
    "clip_grad_norm",
    "cosine_decay",
    "exponential_decay",
    "linear_schedule",
    "step_decay",
    "warmup",
]
_publish(__name__, __all__)
