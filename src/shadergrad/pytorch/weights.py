"""Our copies of PyTorch's parameters and buffers, each kept until its storage is written to or freed."""

import threading
import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import torch

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.pytorch import native
from shadergrad.pytorch.values import from_torch

# Up to this many bytes of a graph's weights, memory that PyTorch can't watch is compared in each call.
MOST_COMPARED_BYTES = 1 << 20


class _Copies:
    """Of the tensors in one storage."""

    def __init__(self, snapshot: torch.Tensor | None) -> None:
        self.tensors: dict[Hashable, Tensor] = {}
        self.snapshot = snapshot  # its bytes, where it can't be watched

    def is_current(self, x: torch.Tensor) -> bool:
        return native.is_unwritten(x) if self.snapshot is None else torch.equal(_bytes_of(x), self.snapshot)


_copies: weakref.WeakKeyDictionary[Any, _Copies] = weakref.WeakKeyDictionary()  # by storage
_old_memory: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # a NumPy view may still point there
_lock = threading.RLock()
_generation = object()  # replaced when a storage is marked anew, which hides an earlier write from `is_unwritten`


def _bytes_of(x: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8).set_(x.untyped_storage())


def _copy_of(x: torch.Tensor, device: sg.Device) -> Tensor:
    global _generation
    copies = _copies.get(storage := x.untyped_storage())
    if copies is None or not copies.is_current(x):
        copies = _copies[storage] = _Copies(None if native.watch(x) else _bytes_of(x).clone())
        _generation = object()
    view = (device, x.dtype, x.storage_offset(), x.shape, x.stride(), x.is_conj(), x.is_neg())
    if view not in copies.tensors:
        with sg.options(device=device):
            copies.tensors[view] = from_torch(x)
        native.watch(x)  # reading it through NumPy counted as a write
    return copies.tensors[view]


def known_copy(x: torch.Tensor, device: sg.Device) -> Tensor | None:
    """Our copy of a tensor that lies in a weight's storage, such as one that a backward pass is given."""
    if x.untyped_storage() not in _copies:
        return None
    with _lock:
        return _copy_of(x, device)


def _make_watchable(weights: Sequence[torch.Tensor]) -> None:
    """Move large weights out of mapped files and NumPy's arrays. Memory that other processes write to has to stay."""
    new = [x for x in weights if x.untyped_storage() not in _copies and not x.is_shared()]  # type: ignore[no-untyped-call]
    foreign = [x for x in new if not native.watch(x)]
    if sum(x.untyped_storage().nbytes() for x in foreign) > MOST_COMPARED_BYTES:
        for x in foreign:
            if not native.watch(x):  # unless it has moved with another tensor
                old = native.move_to_own_memory(x)
                _old_memory[x.untyped_storage()] = old


class Weights:
    """Our copies of a graph's weights, as they were at one moment."""

    def __init__(self, weights: Sequence[torch.Tensor], device: sg.Device) -> None:
        with _lock:
            _make_watchable(weights)
            self.tensors = [_copy_of(x, device) for x in weights]
            self._device = device
            self._note(weights)

    def _note(self, weights: Sequence[torch.Tensor]) -> None:
        self._generation, self._addresses = _generation, list(map(native.address, weights))

    def are_current(self, weights: Sequence[torch.Tensor]) -> bool:
        """Dynamo has checked the shapes, strides and types, so an address says which tensor it is."""
        is_unwritten = self._generation is _generation and all(map(native.is_unwritten, weights))
        if is_unwritten and list(map(native.address, weights)) == self._addresses:
            return True
        with _lock:
            if any(known_copy(x, self._device) is not copy for x, copy in zip(weights, self.tensors, strict=True)):
                return False
            self._note(weights)
            return True


def refresh(*changed: torch.nn.Module | torch.Tensor) -> None:
    """Upload these modules' weights, or these tensors, again at their next use. Without arguments, all weights.

    Only a write that PyTorch can't see needs this, such as one through a NumPy view from before the last call.

    >>> import torch
    >>> module = torch.nn.Linear(4, 2)
    >>> view = module.bias.detach().numpy()
    >>> view += 1  # a compiled model may not see this
    >>> sg.pytorch.refresh(module)
    """
    global _generation
    tensors: list[torch.Tensor] = []
    for item in changed:
        if not isinstance(item, torch.nn.Module | torch.Tensor):
            raise TypeError(f"refresh: expected PyTorch modules or tensors, got {type(item).__name__}")
        tensors += [item] if isinstance(item, torch.Tensor) else _tensors_of(item)
    with _lock:
        for storage in [x.untyped_storage() for x in tensors] if changed else list(_copies):
            _copies.pop(storage, None)
        _generation = object()


def _tensors_of(module: torch.nn.Module) -> Iterable[torch.Tensor]:
    plain = (x for part in module.modules() for x in vars(part).values() if isinstance(x, torch.Tensor))
    return [*module.parameters(), *module.buffers(), *plain]
