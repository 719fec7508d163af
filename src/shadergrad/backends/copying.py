"""Large host copies on a few threads. One core moves far less than the bus to the GPU does."""

import os
import threading
from collections.abc import Callable
from functools import partial

from shadergrad.backends.threads import offer

_SHORTEST_PIECE = 1 << 20  # a shorter one doesn't repay waking a thread
_MOST_THREADS = min(4, (os.cpu_count() or 1) // 2)


def _work(turn: "threading.Lock", pieces: list[Callable[[], object]], errors: list[BaseException]) -> None:
    with turn:
        while True:
            try:
                piece = pieces.pop()
            except IndexError:
                return
            try:
                piece()
            except Exception as error:
                errors.append(error)


def piece_count(size: int) -> int:
    return max(1, min(size // _SHORTEST_PIECE, _MOST_THREADS))


def in_pieces(size: int, copy: Callable[[int, int], object]) -> None:
    """Call `copy(start, stop)` over `size` bytes. No such call outlives this one, even if that is interrupted."""
    count = piece_count(size)
    if count == 1:
        copy(0, size)
        return
    step = -(-size // (count * 4096)) * 4096
    pieces: list[Callable[[], object]] = [partial(copy, at, min(at + step, size)) for at in range(0, size, step)]
    errors: list[BaseException] = []
    turns = [threading.Lock() for _ in range(1, count)]
    try:
        offer([partial(_work, turn, pieces, errors) for turn in turns])
        _work(threading.Lock(), pieces, errors)
    finally:
        while turns:
            try:
                del pieces[:]  # so a helper that comes later finds nothing to do
                with turns[-1]:
                    del turns[-1]
            except BaseException as interrupt:
                # It has to wait: a helper may be writing to memory that the caller frees.
                errors.insert(0, interrupt)
    if errors:
        raise errors[0]
