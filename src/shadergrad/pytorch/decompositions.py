"""PyTorch's own decompositions, for the operators that the table lacks."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from shadergrad.pytorch import native
from shadergrad.pytorch.table import entry_for

# Beyond those that lead to Core ATen. Each gives operators of the table, and passes PyTorch's samples.
_FURTHER = """
    _addmm_activation _batch_norm_no_update _batch_norm_with_update_functional batch_norm_backward dist
    narrow_copy permute_copy unbind_copy view_copy as_strided_copy
    rrelu_with_noise_backward tril_indices triu_indices
"""


def _needed(decompositions: Mapping[Any, Callable[..., Any]]) -> dict[Any, Callable[..., Any]]:
    names = set(_FURTHER.split())
    further = {
        target: function
        for target, function in native.decomposition_table.items()
        if isinstance(target, native.OpOverload) and target.overloadpacket.__name__ in names
    }
    found = {**further, **dict(decompositions.items())}
    return {target: function for target, function in found.items() if entry_for(target) is None}


@functools.cache
def for_compile() -> dict[Any, Callable[..., Any]]:
    return _needed(native.core_aten_decompositions())


def for_export() -> dict[Any, Callable[..., Any]]:
    """Export keeps whatever isn't listed, so composite operators of the table, such as `linear`, stay whole."""
    return _needed(torch.export.default_decompositions())
