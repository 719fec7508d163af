"""Libraries that are written against the array API standard, run on tensors."""

import einops.array_api
import numpy as np
import pytest

import shadergrad as sg
from tests.support import assert_same, run_python, small_integers


def test_einops(backend):
    images = small_integers(np.random.default_rng(0), (2, 4, 6, 3))
    calls = [
        lambda x: einops.array_api.rearrange(x, "b (h p) (w q) c -> b (h w) (p q c)", p=2, q=2),
        lambda x: einops.array_api.rearrange([x, x], "n b h w c -> (n b) c h w"),
        lambda x: einops.array_api.reduce(x, "b (h 2) (w 2) c -> b c h w", "max"),
        lambda x: einops.array_api.reduce(x, "b h w c -> w c", "mean"),
        lambda x: einops.array_api.repeat(x, "b h w c -> b (h 2) w c n", n=3),
        lambda x: einops.array_api.unpack(*einops.array_api.pack([x, x[:, 0]], "b * c"), "b * c")[1],
    ]
    for call in calls:
        result = call(sg.asarray(images))
        assert isinstance(result, sg.Tensor)
        assert_same(result, call(images))


@pytest.mark.slow
def test_scipy_and_scikit_learn(backend):
    finished = run_python(f"from tests.ops import clients; clients.check({backend!r})", SCIPY_ARRAY_API="1")
    assert finished.returncode == 0, finished.stdout + finished.stderr
