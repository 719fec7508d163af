import logging

import pytest
import torch

import shadergrad.pytorch  # noqa: F401  (an installed package's entry point does the same)
from tests.support import using


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    """Dynamo keeps graphs by their code, and after eight runs that code eagerly without a word."""
    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
        yield


@pytest.fixture(autouse=True)
def _no_structured_log(monkeypatch):
    """PyTorch prints each graph for this log if it has a handler, and pytest gives it some."""
    monkeypatch.setattr("torch._logging._internal.trace_log", logging.Logger("unused"))


@pytest.fixture
def webgpu():
    """For what the front end does alike on every device. Dynamo takes most of such a test's time."""
    with using("webgpu"):
        yield
