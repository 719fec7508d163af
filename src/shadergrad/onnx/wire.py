"""Taking large tensors out of a model file as it is read, so that protobuf never holds a second copy of them.

A message is a run of fields. Each starts with a varint, whose low three bits say what follows, and whose others are
the field's number in onnx.proto: https://protobuf.dev/programming-guides/encoding/
"""

import os
from typing import BinaryIO, Literal

import numpy as np

from shadergrad.core.dtypes import HostArray
from shadergrad.onnx.limits import MAX_DEPTH, MAX_NODES

_Message = Literal["model", "graph", "node", "attribute", "tensor"]

KEY_BYTES = 16

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_SMALL_BYTES = 2048  # a shorter field is passed on as it is
_MOST_FIELDS = 8 * MAX_NODES  # protobuf is far quicker at refusing a file of nothing but tiny fields

# The fields that lead to tensors.
_CHILDREN: dict[_Message, dict[int, _Message]] = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}
_OP_TYPE, _DATA_TYPE, _RAW_DATA = 4, 2, 9
# Any other node may be kept as a message and expanded later, when the tensors that were taken out are unknown.
_OPENED_NODES = (b"Constant", b"If", b"Loop", b"Scan")
# By data type, a list of numbers whose packed bytes are the same as raw data: `float_data` and `double_data`.
_PACKED_LISTS = {1: 4, 11: 10}


class IrregularError(Exception):
    """The file is broken, or written in an unusual way. Protobuf can tell which."""


def _encoded(number: int) -> bytes:
    shifts = range(0, max(number.bit_length(), 1), 7)
    return bytes(number >> shift & 0x7F | (0x80 if number >> shift > 0x7F else 0) for shift in shifts)


def _sized(number: int, data: bytes) -> bytes:
    return _encoded(number << 3 | _SIZED) + _encoded(len(data)) + data


class Splitter:
    """In place of a large tensor's bytes, the model's `raw_data` gets a random key into `taken`."""

    def __init__(self, file: BinaryIO) -> None:
        self.taken: dict[bytes, HostArray] = {}
        self._file, self._fields = file, 0

    def model(self) -> bytes:
        end = self._file.seek(0, os.SEEK_END)
        self._file.seek(0)
        return self._message("model", end, 0)

    def _varint(self) -> tuple[int, bytes]:
        """Its value, and its bytes."""
        value, data = 0, b""
        while len(data) < 10 and (byte := self._file.read(1)):
            value |= (byte[0] & 0x7F) << 7 * len(data)
            data += byte
            if byte[0] < 0x80:
                return value, data
        raise IrregularError

    def _take(self, size: int) -> bytes:
        key, array = os.urandom(KEY_BYTES), np.empty(size, np.uint8)
        if self._file.readinto(array) != size:  # type: ignore[attr-defined]
            raise IrregularError
        self.taken[key] = array
        return _sized(_RAW_DATA, key)

    def _message(self, kind: _Message, end: int, depth: int) -> bytes:
        parts, position = [], self._file.tell()
        children = {} if kind == "node" else _CHILDREN[kind]
        data_fields, has_data = [_RAW_DATA] if kind == "tensor" else [], False
        while position < end:
            self._fields += 1
            tag, head = self._varint()
            number, form = tag >> 3, tag & 7
            if form not in (_VARINT, _SIZED, *_FIXED_BYTES) or self._fields > _MOST_FIELDS or depth > 3 * MAX_DEPTH + 3:
                raise IrregularError
            value, more = (0, b"") if form in _FIXED_BYTES else self._varint()
            size = value if form == _SIZED else _FIXED_BYTES.get(form, 0)
            position += len(head) + len(more) + size
            if position > end or (has_data and number in data_fields):
                raise IrregularError
            has_data = has_data or number in data_fields
            if size >= _SMALL_BYTES and number in data_fields:
                parts.append(self._take(size))
            elif size >= _SMALL_BYTES and number in children:
                parts.append(_sized(number, self._message(children[number], position, depth + 1)))
            else:
                data = self._file.read(size)
                parts += [head, more, data]
                if kind == "node" and number == _OP_TYPE and data in _OPENED_NODES:
                    children = _CHILDREN[kind]
                if kind == "tensor" and number == _DATA_TYPE and value in _PACKED_LISTS:
                    data_fields.append(_PACKED_LISTS[value])
        return b"".join(parts)
