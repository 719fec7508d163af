"""A path that pickles can keep for each class that users get as a result, and never name themselves."""

from shadergrad.core.events import Event
from shadergrad.core.pickling import publish
from shadergrad.core.runtime.profiling import Profile, Total
from shadergrad.core.runtime.stats import Stats
from shadergrad.core.spec import AxisError
from shadergrad.ops.data_types import FloatInfo, IntegerInfo
from shadergrad.ops.inspection import Info
from shadergrad.ops.interchange import CopyNeededError
from shadergrad.ops.sets import UniqueAll, UniqueCounts, UniqueInverse
from shadergrad.ops.sorting import TopK
from shadergrad.transforms.grad_custom import CustomVjp

__all__ = [
    "AxisError",
    "CopyNeededError",
    "CustomVjp",
    "Event",
    "FloatInfo",
    "Info",
    "IntegerInfo",
    "Profile",
    "Stats",
    "TopK",
    "Total",
    "UniqueAll",
    "UniqueCounts",
    "UniqueInverse",
]
publish(__name__, __all__)
