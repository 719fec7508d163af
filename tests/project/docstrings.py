"""Running the examples in docstrings."""

import doctest
import os
from importlib import import_module

import shadergrad as sg


def callables(module):
    values = {f"{module}.{name}": getattr(import_module(module), name) for name in import_module(module).__all__}
    return {name: value for name, value in values.items() if callable(value)}


def run_examples(module, folder):
    os.chdir(folder)
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for name, value in callables(module).items():
        runner.run(parser.get_doctest(value.__doc__, {"sg": sg}, name, None, 0))
    assert runner.tries and not runner.failures
