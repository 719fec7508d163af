"""Exports, until they move into `__init__`."""

from shadergrad import optim
from shadergrad.checkpoints import load, save
from shadergrad.transforms.grad import grad, stop_gradient, value_and_grad, vjp
from shadergrad.transforms.grad_custom import custom_vjp
from shadergrad.transforms.trees import tree_leaves, tree_map

__all__ = [
    "custom_vjp",
    "grad",
    "load",
    "optim",
    "save",
    "stop_gradient",
    "tree_leaves",
    "tree_map",
    "value_and_grad",
    "vjp",
]
