import pytest

from tests.support import using


@pytest.fixture
def on_cpu():
    """For what no backend takes part in: containers, argument checks and files."""
    with using("cpu"):
        yield
