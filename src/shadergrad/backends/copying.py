"""Large host copies on a few threads. One core moves far less than the bus to the GPU does."""

import contextlib
import os
import threading
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue

_SHORTEST_PIECE = 1 << 20  # a shorter one doesn't repay waking a thread
_MOST_THREADS = min(4, (os.cpu_count() or 1) // 2)
_IDLE_SECONDS = 1.0  # helpers stay for the next copy, because starting one takes as long as its piece

_calls_for_help: SimpleQueue[Callable[[], None]] = SimpleQueue()
_helpers: list[threading.Thread] = []


def _serve() -> None:
    with contextlib.suppress(Empty):
        while True:
            _calls_for_help.get(timeout=_IDLE_SECONDS)()


def _have_helpers(count: int) -> None:
    _helpers[:] = [helper for helper in _helpers if helper.is_alive()]
    with contextlib.suppress(RuntimeError):  # no more threads, or Python is exiting: the caller copies it all
        while len(_helpers) < count:
            helper = threading.Thread(target=_serve, name="shadergrad-copy", daemon=True)
            helper.start()
            _helpers.append(helper)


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
    _have_helpers(count - 1)
    step = -(-size // (count * 4096)) * 4096
    pieces: list[Callable[[], object]] = [partial(copy, at, min(at + step, size)) for at in range(0, size, step)]
    errors: list[BaseException] = []
    turns = [threading.Lock() for _ in range(1, count)]
    try:
        for turn in turns[: len(_helpers)]:
            _calls_for_help.put(partial(_work, turn, pieces, errors))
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
