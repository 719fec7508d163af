"""Integers of 2 and 4 bits. They are held as int8 or uint8, and the parser tells the operators that need the width."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shadergrad.core.dtypes import DType, HostArray, int8, uint8

# By ONNX's number for the type. Older releases of the onnx package have no names for some of these.
NARROW: dict[int, tuple[DType, int]] = {21: (uint8, 4), 22: (int8, 4), 25: (uint8, 2), 26: (int8, 2)}

_MOVERS = frozenset({"Flatten", "Identity", "Pad", "Reshape", "Squeeze", "Transpose", "Unsqueeze"})
_READERS = frozenset({
    "Cast", "CastLike", "DequantizeLinear", "GatherBlockQuantized", "QuantizeLinear", "Shape", "Size",
})  # fmt: skip


def bits_of(code: int) -> int:
    """Of a type that is held in one byte."""
    return NARROW[code][1] if code in NARROW else 8


def split_bytes(data: HostArray, bits: int, dtype: DType = uint8) -> HostArray:
    """The numbers that are packed along the last axis, from each byte's low bits on, in a byte each."""
    count = 8 // bits
    result = np.empty((*data.shape, count), dtype)
    for place in range(count):
        result[..., place] = (data << (8 - bits * (place + 1))).view(dtype) >> (8 - bits)
    return result.reshape(*data.shape[:-1], data.shape[-1] * count)


class NarrowValues:
    """The values of a graph that have such a type, followed from node to node."""

    def __init__(self, types: Mapping[str, int]) -> None:
        self.types = {name: code for name, code in types.items() if code in NARROW}
        self._read: set[str] = set()

    def follow(
        self, name: str, inputs: Sequence[str], outputs: Sequence[str], attributes: dict[str, Any], value_type: int
    ) -> bool:
        """Note a node's result, and complete its attributes. `value_type` is that of its tensor attribute.

        False if the width would be lost in this node.
        """
        self._read.update(inputs)
        types = [self.types.get(item, 0) for item in (*inputs, "", "", "")]
        result = types[0] if name in _MOVERS else attributes.get("to", value_type)
        if name == "QuantizeLinear" and (result := types[2] or attributes.get("output_dtype", 0)) in NARROW:
            attributes["output_dtype"] = result
        elif name == "CastLike" and (result := types[1]):
            attributes["to"] = result
        elif name == "GatherBlockQuantized" and types[0]:
            attributes["element_type"] = types[0]
        if result in NARROW and outputs:
            self.types[outputs[0]] = result
            if outputs[0] in self._read:  # the file lists a reader first
                return False
        return not any(types) or name in _MOVERS or name in _READERS
