"""Large host copies on a few threads. One core moves far less than the bus to the GPU does."""

import os
import threading
from collections.abc import Callable

_SHORTEST_PIECE = 4 << 20  # a shorter one doesn't repay its thread's start
_MOST_THREADS = 4


def in_pieces(size: int, copy: Callable[[int, int], None]) -> None:
    """Call `copy(start, stop)` over `size` bytes. No thread outlives this call, even one that is interrupted."""
    count = min(size // _SHORTEST_PIECE, _MOST_THREADS, (os.cpu_count() or 1) // 2) if size > _SHORTEST_PIECE else 1
    if count < 2:
        copy(0, size)
        return
    step = -(-size // (count * 4096)) * 4096
    errors: list[Exception] = []
    turns = [threading.Lock() for _ in range(1, count)]
    waiting = list(range(0, size, step))

    def work() -> None:
        while waiting:
            try:
                start = waiting.pop()
            except IndexError:
                return
            try:
                copy(start, min(start + step, size))
            except Exception as error:
                errors.append(error)

    def help_out(turn: threading.Lock) -> None:
        with turn:
            work()

    try:
        for turn in turns:
            threading.Thread(target=help_out, args=(turn,)).start()
        work()
    finally:
        del waiting[:]
        for turn in turns:
            with turn:  # a helper that starts later finds nothing to do
                pass
    if errors:
        raise errors[0]
