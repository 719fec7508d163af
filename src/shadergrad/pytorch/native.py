"""Every use of PyTorch's private parts. The bounds of the `torch` extra guard these."""

from collections.abc import Callable, Iterable
from importlib.metadata import EntryPoint
from typing import Any, TypeAlias

import torch
from torch._decomp import core_aten_decompositions as core_aten_decompositions
from torch._decomp import decomposition_table as decomposition_table
from torch._dynamo.backends import registry
from torch._dynamo.backends.common import aot_autograd as aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition as min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch._ops import OpOverload as OpOverload
from torch.utils import _pytree
from torch.utils._python_dispatch import _disable_current_modes

pytree: Any = _pytree
Schema: TypeAlias = Any
with_real_tensors: Any = _disable_current_modes  # a context, for use while PyTorch traces

_C: Any = torch._C

# Whether no one has asked for write access to a tensor's storage since `watch`.
is_unwritten: Callable[[torch.Tensor], bool] = _C._is_cow_tensor


def watch(x: torch.Tensor) -> bool:
    """Mark `x`'s storage as copy-on-write. False if its memory isn't from PyTorch's allocator, which can't be marked.

    The clone is dropped at once, so the next write finds no one to share with: it clears the mark and copies nothing.
    """
    try:
        torch._lazy_clone(x.detach())
    except RuntimeError:
        return False
    return True


def move_to_own_memory(x: torch.Tensor) -> torch.UntypedStorage:
    """Give `x` a copy of its storage from PyTorch's allocator. Returns what now holds the old memory."""
    storage: Any = x.untyped_storage()
    copy: torch.UntypedStorage = storage.clone()
    if hasattr(storage, "_swap_data_ptr_"):  # which moves the storage's other tensors too
        storage._swap_data_ptr_(copy)
        return copy
    x.data = torch.empty(0, dtype=x.dtype).set_(copy, x.storage_offset(), x.shape, x.stride())
    return storage  # type: ignore[no-any-return]


def _address(x: torch.Tensor) -> Any:
    return _C._data_address(x) + x.storage_offset() * x.itemsize


# Of a tensor's first element. `data_ptr` would count as a write.
address: Callable[[torch.Tensor], int] = getattr(torch.Tensor, "const_data_ptr", _address)


def schema(target: OpOverload) -> Schema:
    return target._schema


def offer_backend(name: str, reference: str) -> None:
    """Act as if an entry point were installed. Registering would fail when it is that entry point that imports us."""
    registry._BACKENDS.setdefault(name, EntryPoint(name, reference, "torch_dynamo_backends"))


def weight_positions() -> Iterable[int]:
    """While AOTAutograd compiles a forward graph: which of its inputs are parameters or buffers that it only reads."""
    context = TracingContext.try_get()
    if context is None or context.fw_metadata is None:
        return ()
    changed = {position for position, about in enumerate(context.fw_metadata.input_info) if about.mutates_data}
    return [position for position in context.fw_metadata.static_input_indices if position not in changed]


def has_saved_tensor_hooks() -> bool:
    return _C._autograd._top_saved_tensors_default_hooks(True) is not None


def hint(size: Any) -> int:
    """A size's value in the call that was traced. One that depends on data counts as 2."""
    if isinstance(size, int):
        return size
    found = size.node.hint
    return 2 if found is None else int(found)


def symbol(size: Any) -> Any:
    """The SymPy expression of a symbolic size."""
    return size.node.expr


def boxed(function: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    """Tell AOTAutograd to pass one list."""

    def call(arguments: list[Any]) -> Any:
        return function(arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call
