"""What both kinds of model files open as, and how that gets onto the device."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import shadergrad as sg
from shadergrad.llm.config import Config
from shadergrad.llm.tokenizer import Tokenizer

Progress = Callable[[str, int, int], None]
_FEWEST_HEAD_BITS = 5  # the head's errors go straight into the logits: at 4 bits, SmolLM2's perplexity is 5% higher


class StoredWeight(NamedTuple):
    shape: tuple[int, ...]
    read: Callable[[Any], Any]  # given the model's dtype: a NumPy array in the file's type, or a `PackedWeight`


class Checkpoint(NamedTuple):
    config: Config
    weights: Mapping[str, StoredWeight]  # by Hugging Face's names
    dtype: Any  # for a caller who names none
    tokenizer: Tokenizer | None = None
    end_ids: frozenset[int] = frozenset()


def _require_match(config: Config, weights: Mapping[str, StoredWeight]) -> None:
    shapes = dict(config.weight_shapes())
    for name, shape in shapes.items():
        if name not in weights:
            raise ValueError(f"the weight {name} is missing")
        if weights[name].shape != shape:
            raise ValueError(f"the weight {name} has shape {weights[name].shape}, and the settings say {shape}")
    if unused := sorted(weights.keys() - shapes.keys()):
        raise ValueError(f"the weight {unused[0]} has no place in the model that the settings describe")


def _converted(name: str, values: Any, bits: int | None, dtype: Any) -> Any:
    if isinstance(values, sg.nn.PackedWeight):
        if not bits or values.bits <= bits:
            return values
        values = values.dequantize().numpy()
    if bits and values.ndim == 2:
        try:
            packed = sg.nn.quantize(values, bits=bits)
        except ValueError as error:
            raise ValueError(f"the weight {name} can't be packed: {error}") from None
        packed.dtype = dtype
        return packed
    tensor = sg.asarray(values, dtype=dtype)
    if dtype == sg.float16 and values.dtype != dtype and np.isinf(tensor.numpy()).any():
        raise ValueError(f"the weight {name} has values beyond float16; use dtype='bfloat16'")
    return tensor


def upload(
    checkpoint: Checkpoint, bits: int | None, dtype: Any, device: sg.Device, progress: Progress
) -> dict[str, Any]:
    """One weight at a time, so that the host never holds the model."""
    _require_match(checkpoint.config, checkpoint.weights)
    sizes = {name: int(np.prod(shape)) for name, shape in checkpoint.config.weight_shapes()}
    weights, done, total = {}, 0, sum(sizes.values())
    for name, size in sizes.items():
        progress("loading the weights", done, total)
        own_bits = max(bits, _FEWEST_HEAD_BITS) if bits and name == checkpoint.config.head else bits
        try:
            weights[name] = _converted(name, checkpoint.weights[name].read(dtype), own_bits, dtype).to_device(device)
        except MemoryError as error:
            can_shrink = bits != 4 and not any(getattr(weight, "bits", None) == 4 for weight in weights.values())
            weights.clear()  # the traceback would keep them
            raise MemoryError(
                f"load: the model is too large for {device}, which holds {done / total:.0%} of its {total:,} weights"
                f"{'; try bits=4' if can_shrink else ''} ({error})"
            ) from None
        done += size
    progress("loading the weights", total, total)
    return weights
