"""Exports, until they move into `__init__`."""

from shadergrad import random
from shadergrad.ops.cumulative import cumulative_prod, cumulative_sum
from shadergrad.ops.gathering import scatter, scatter_add, take_along_axis
from shadergrad.ops.sets import nonzero, unique_all, unique_counts, unique_inverse, unique_values
from shadergrad.ops.sorting import argsort, searchsorted, sort, topk

__all__ = [
    "argsort",
    "cumulative_prod",
    "cumulative_sum",
    "nonzero",
    "random",
    "scatter",
    "scatter_add",
    "searchsorted",
    "sort",
    "take_along_axis",
    "topk",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]
