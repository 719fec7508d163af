"""A block of OpenGL memory: buffers for the compute stage, or one RGBA texture for the fragment stage.

Both hold the bytes of a row-major array as they are, so transfers need no encoding pass.
"""

from typing import Any

import moderngl
import numpy as np

from shadergrad.core.dtypes import DType, HostArray
from shadergrad.core.spec import ceil_div
from shadergrad.shaders.paging import page_sizes, page_slices


def texture_format(dtype: DType) -> str:
    """moderngl's name for the texture that holds `dtype`."""
    return "u4" if dtype.itemsize == 8 else f"{dtype.kind.replace('b', 'u')}{dtype.itemsize}"


class Buffers:
    def __init__(self, context: Any, capacity: int, page_bytes: int) -> None:
        self._page_bytes = page_bytes
        self.buffers = [context.buffer(reserve=size) for size in page_sizes(capacity, page_bytes)]
        self.names = [buffer.glo for buffer in self.buffers]

    def write(self, array: HostArray) -> None:
        for page, _, data in page_slices(array, self._page_bytes, self._page_bytes):
            self.buffers[page].write(data)

    def read_into(self, array: HostArray) -> None:
        for page, _, data in page_slices(array, self._page_bytes, self._page_bytes):
            self.buffers[page].read_into(data, size=len(data))

    def release(self) -> None:
        for buffer in self.buffers:
            buffer.release()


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
