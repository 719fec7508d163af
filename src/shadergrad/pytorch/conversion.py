"""PyTorch's modules as ours, and their weights on the way back."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import OutputKind

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.pytorch.containers import Part
from shadergrad.pytorch.exported import Exported, export
from shadergrad.pytorch.native import pytree
from shadergrad.pytorch.values import from_torch, is_supported, to_torch
from shadergrad.transforms.trees import named_leaves


class Converted(Part):
    """What `convert` returns."""

    _program: Exported

    def __call__(self, *args: Any, key: Any = None, **kwargs: Any) -> Any:
        return self._program(self._tensor_at, args, kwargs if key is None else {**kwargs, "key": key})

    def _tensor_at(self, path: str) -> Any:
        return functools.reduce(getattr, path.split("."), self)


def _tensors_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }


def _example(x: Any) -> Any:
    """Row-major, as our tensors are, and a new object: export would take one that is given twice for one input."""
    if isinstance(x, Tensor | np.ndarray):
        return to_torch(sg.asarray(x))
    return x.detach().clone(memory_format=torch.contiguous_format) if isinstance(x, torch.Tensor) else x


def _part_at(root: Part, names: Sequence[str]) -> Part:
    for name in names:
        root = vars(root).setdefault(name, Part())
    return root


def convert(
    module: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None, *, dynamic_shapes: Any = None
) -> sg.nn.Module:
    """`module` as one of ours, with the same parameter names, in the mode that it is in now.

    `args` and `kwargs` are examples, and `dynamic_shapes` is as for `torch.export.export`. The result takes and gives
    our tensors, and takes `key=` if it draws random numbers.

    >>> import torch
    >>> converted = sg.pytorch.convert(torch.nn.Linear(4, 2), (torch.ones(8, 4),))
    >>> converted(sg.ones((8, 4))).shape
    (8, 2)
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"convert: expected a torch.nn.Module, got {type(module).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"convert: args must be a tuple of example arguments, such as (x,), not {type(args).__name__}")
    tensors = _tensors_of(module)
    for name, x in tensors.items():
        if not is_supported(x):
            raise TypeError(f"convert: {name} is {x.dtype} ({x.layout}, on {x.device}), not a dense CPU tensor of ours")
    args, kwargs = pytree.tree_map(_example, (tuple(args), dict(kwargs or {})))
    program = export(module, args, kwargs, dynamic_shapes)
    # A buffer that PyTorch doesn't save, and that never changes, is a constant: so both save the same names.
    outputs = program.graph_signature.output_specs
    changed = {spec.target for spec in outputs if spec.kind is OutputKind.BUFFER_MUTATION}
    constant = {name for name in program.constants if name not in changed}
    kept = {name: x for name, x in tensors.items() if name not in constant}
    converted, copies = Converted(), dict[int, Tensor]()
    for path, _ in module.named_modules(remove_duplicate=False):
        _part_at(converted, path.split(".") if path else ())
    for path, x in kept.items():
        *parents, name = path.split(".")
        attributes = vars(_part_at(converted, parents))
        attributes[name] = copies[id(x)] = copies[id(x)] if id(x) in copies else from_torch(x)
        if not (isinstance(x, torch.nn.Parameter) and x.requires_grad):
            attributes["buffers"] += (name,)
    converted._program = Exported(program, set(kept))
    return converted


def copy_back(converted: sg.nn.Module, module: torch.nn.Module) -> None:
    """Write the parameters and buffers of `converted` into `module`'s. Nothing changes unless all of them fit.

    >>> import torch
    >>> module = torch.nn.Linear(4, 2)
    >>> converted = sg.pytorch.convert(module, (torch.ones(8, 4),))
    >>> converted.bias[...] = 1
    >>> sg.pytorch.copy_back(converted, module)
    >>> module.bias.tolist()
    [1.0, 1.0]
    """
    if not isinstance(converted, sg.nn.Module) or not isinstance(module, torch.nn.Module):
        raise TypeError("copy_back: expected a converted module, and then a torch.nn.Module")
    ours = {path: x for path, x in named_leaves("copy_back", converted).items() if isinstance(x, Tensor)}
    theirs = _tensors_of(module)
    needed = theirs.keys() & module.state_dict().keys()
    if unmatched := sorted((ours.keys() - theirs.keys()) | (needed - ours.keys())):
        raise ValueError(f"copy_back: only one of the modules has {', '.join(unmatched)}")
    for path, x in ours.items():
        if x.shape != theirs[path].shape:
            raise ValueError(f"copy_back: {path} has shape {x.shape}, and in PyTorch {tuple(theirs[path].shape)}")
    downloaded = {id(theirs[path]): (theirs[path], to_torch(x)) for path, x in ours.items()}
    with torch.no_grad():
        for target, values in downloaded.values():
            target.copy_(values)
