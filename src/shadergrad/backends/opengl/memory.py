"""A block of OpenGL memory: buffers for the compute stage, or one RGBA texture for the fragment stage.

Both hold the bytes of a row-major array as they are, so transfers need no encoding pass.
"""

import ctypes
from typing import Any

import moderngl
import numpy as np

from shadergrad.backends.copying import in_pieces, piece_count
from shadergrad.backends.opengl import native
from shadergrad.core.dtypes import DType, HostArray, is_bfloat16, kind_of
from shadergrad.core.spec import ceil_div
from shadergrad.shaders.paging import page_sizes, page_slices

_TRANSFER_BYTES = 32 << 20


def texture_format(dtype: DType) -> str:
    """moderngl's name for the texture that holds `dtype`."""
    if is_bfloat16(dtype):  # no texture has this type, so it holds the bits
        return "u2"
    return "u4" if dtype.itemsize == 8 else f"{kind_of(dtype).replace('b', 'u')}{dtype.itemsize}"


class Staging:
    """The way between the host and buffers. NVIDIA moves a buffer that the host touches into slow host memory."""

    def __init__(self, context: Any, gl: native.Functions) -> None:
        self._context, self._gl = context, gl
        self._up, self._down = (context.buffer(reserve=1 << 16, dynamic=True) for _ in range(2))

    def upload(self, data: HostArray, buffer: Any, offset: int) -> None:
        self._up.orphan(len(data))  # new storage, so that this doesn't wait for the last copy
        if piece_count(len(data)) == 1:
            self._up.write(data)
        elif not self._fill_on_threads(data):
            self._up.orphan(len(data))
            self._up.write(data)
        self._context.copy_buffer(buffer, self._up, size=len(data), write_offset=offset)

    def _fill_on_threads(self, data: HostArray) -> bool:
        """False if the driver gives no mapping, or loses it. One that a Ctrl-C leaves ends with the next `orphan`."""
        gl, target = self._gl, native.COPY_READ_BUFFER
        gl.glBindBuffer(target, self._up.glo)
        if not (address := gl.glMapBufferRange(target, 0, len(data), native.MAP_WRITE | native.MAP_INVALIDATE_BUFFER)):
            return False
        source = data.ctypes.data
        in_pieces(len(data), lambda start, stop: ctypes.memmove(address + start, source + start, stop - start))
        return bool(gl.glUnmapBuffer(target))

    def download(self, data: HostArray, buffer: Any, offset: int) -> None:
        if self._down.size < len(data):
            self._down.orphan(1 << (len(data) - 1).bit_length())
        self._context.copy_buffer(self._down, buffer, size=len(data), read_offset=offset)
        self._down.read_into(data, size=len(data))


class Buffers:
    def __init__(self, context: Any, staging: Staging, capacity: int, page_bytes: int) -> None:
        self._staging, self._page_bytes = staging, page_bytes
        self.buffers = [context.buffer(reserve=size) for size in page_sizes(capacity, page_bytes)]
        self.names = [buffer.glo for buffer in self.buffers]

    def write(self, array: HostArray) -> None:
        for page, offset, data in page_slices(array, self._page_bytes, _TRANSFER_BYTES):
            self._staging.upload(data, self.buffers[page], offset)

    def read_into(self, array: HostArray) -> None:
        for page, offset, data in page_slices(array, self._page_bytes, _TRANSFER_BYTES):
            self._staging.download(data, self.buffers[page], offset)

    def release(self) -> None:
        for buffer in self.buffers:
            buffer.release()


class ForeignBuffer(Buffers):
    """A renderer's buffer, as a context that shares objects with it sees it."""

    def __init__(self, context: Any, staging: Staging, original: Any) -> None:
        self.original, self._staging, self._page_bytes = original, staging, original.size
        self.buffers, self.names = [context.external_buffer(original.glo, original.size)], [original.glo]


class Texture:
    """About square, for the rasteriser's and the cache's sake. Rows are a power of two long, for the shaders'."""

    def __init__(self, context: Any, capacity: int, texel_format: str, max_size: int) -> None:
        self._texel_bytes = 4 * int(texel_format[1])
        texels = min(ceil_div(capacity, self._texel_bytes), max_size * max_size)
        self.width = 1 << ceil_div((texels - 1).bit_length(), 2)
        self._height = ceil_div(texels, self.width)
        self.texture = context.texture((self.width, self._height), 4, dtype=texel_format)
        self.texture.filter = (moderngl.NEAREST, moderngl.NEAREST)
        self.name: int = self.texture.glo

    def write(self, array: HostArray) -> None:
        data, row_bytes = array.reshape(-1).view(np.uint8), self.width * self._texel_bytes
        rows, rest = divmod(len(data), row_bytes)
        if rows:
            self.texture.write(data[: rows * row_bytes], viewport=(0, 0, self.width, rows))
        if rest:
            self.texture.write(np.pad(data[-rest:], (0, row_bytes - rest)), viewport=(0, rows, self.width, 1))

    def read_into(self, array: HostArray) -> None:
        data = np.empty(self.width * self._height * self._texel_bytes, np.uint8)
        self.texture.read_into(data)
        array.reshape(-1).view(np.uint8)[:] = data[: array.nbytes]

    def release(self) -> None:
        self.texture.release()


class ForeignTexture(Texture):
    """A renderer's texture, likewise."""

    def __init__(self, context: Any, original: Any) -> None:
        self.original, self.name = original, original.glo
        self._texel_bytes = 4 * int(original.dtype[1])
        self.width, self._height = original.size
        self.texture = context.external_texture(original.glo, original.size, 4, 0, original.dtype)
