"""A tensor larger than one binding lives in several buffers, its pages."""

from collections.abc import Iterator

import numpy as np

from shadergrad.core.dtypes import HostArray

MAX_PAGES = 8


def power_of_two_below(limit: int) -> int:
    return 1 << (limit.bit_length() - 1)


def page_sizes(capacity: int, page_bytes: int) -> list[int]:
    return [min(page_bytes, capacity - start) for start in range(0, capacity, page_bytes)]


def page_slices(array: HostArray, page_bytes: int, most: int) -> Iterator[tuple[int, int, HostArray]]:
    """A contiguous array's bytes in pieces of at most `most`, a power of two, each with its page and offset."""
    data, step = array.reshape(-1).view(np.uint8), min(page_bytes, most)
    for start in range(0, len(data), step):
        yield *divmod(start, page_bytes), data[start : start + step]
