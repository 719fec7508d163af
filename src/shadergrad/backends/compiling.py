"""Compiling shaders on a thread for each core, for drivers whose calls release the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from shadergrad.shaders.assembly import template_text
from shadergrad.shaders.program import Shader


def compile_each(shaders: Sequence[Shader], compile_one: Callable[[Shader], Any], parallel: bool) -> list[Any]:
    """`compile_one` returns its error rather than raising it."""
    results: list[Any] = [None] * len(shaders)
    # The longest templates first, so that the driver is at work on the slow ones while the rest are written.
    waiting = iter(sorted(range(len(shaders)), key=lambda index: -len(template_text(shaders[index]))))

    def work() -> None:
        for index in waiting:
            results[index] = compile_one(shaders[index])

    helpers = [threading.Thread(target=work) for _ in range(min(len(shaders), os.cpu_count() or 1) - 1) if parallel]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    return results
