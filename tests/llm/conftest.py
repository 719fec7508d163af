import pytest

from tests.llm.backends import with_cpu
from tests.support import GPU_BACKENDS, using


@pytest.fixture(autouse=True)
def _on_cpu():
    """Unless a test takes a backend."""
    with using("cpu"):
        yield


@pytest.fixture(params=with_cpu(*GPU_BACKENDS))
def any_backend(request):
    """As `backend`, but slow on a GPU."""
    with using(request.param):
        yield request.param
