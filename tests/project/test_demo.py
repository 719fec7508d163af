import socket
import subprocess
import sys
from functools import cache, partial
from os import environ

import pytest
import torch

import shadergrad as sg
from examples import resnet
from tests.support import ROOT, assert_close, counting
from tests.torch_resnet import torch_resnet50

pytestmark = pytest.mark.slow


@cache
def case(source):
    """The weights, a picture, and PyTorch's logits."""
    if source == "pretrained":
        from PIL import Image
        from sklearn.datasets import load_sample_image

        weights, x = resnet.pretrained()[0], resnet.preprocess(Image.fromarray(load_sample_image("china.jpg")))
    else:
        weights, x = resnet.random_weights(), torch.randn(2, 3, 33, 47, generator=torch.manual_seed(0)).numpy()
    return weights, x, torch_resnet50({name: torch.tensor(array) for name, array in weights.items()}, torch.tensor(x))


@pytest.mark.parametrize("source", ["pretrained", pytest.param("random", marks=pytest.mark.gpu)])
def test_logits_match_pytorch(backend, source):
    weights, x, expected = case(source)
    network = sg.jit(partial(resnet.resnet50, {name: sg.asarray(array) for name, array in weights.items()}))
    with counting() as change:
        assert_close(network(x), expected, 1e-4)
    assert change.fallbacks == change.forwarded == 0


def demo(*arguments, **environment):
    command = [sys.executable, ROOT / "examples" / "classify.py", "--device", "cpu", *arguments]
    return subprocess.run(command, env={**environ, **environment}, capture_output=True, text=True, check=False)


def test_demo_names_the_users_picture(tmp_path):
    from PIL import Image
    from sklearn.datasets import load_sample_image

    Image.fromarray(load_sample_image("flower.jpg")).convert("RGBA").save(tmp_path / "flower.png")
    result = demo(tmp_path / "flower.png")
    assert result.returncode == 0, result.stderr
    for line in ("flower.png", "daisy", "first result", "warm", "CPU fallbacks  0"):
        assert line in result.stdout


def test_demo_without_network_times_random_weights(tmp_path):
    with socket.socket() as closed:  # bound but not listening, so it refuses connections
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "no_proxy": "*", "NO_PROXY": "*"}
        result = demo(**hub, HF_HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path))
    assert result.returncode == 0, result.stderr
    assert "random weights" in result.stdout and "warm" in result.stdout and "%" not in result.stdout


def test_demo_refuses_what_is_no_picture():
    result = demo(__file__)
    assert result.returncode == 2 and "can't read the picture" in result.stderr
