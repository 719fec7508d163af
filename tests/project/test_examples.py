"""The examples that train or fit, end to end."""

import importlib
import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch

import shadergrad as sg
from tests.support import ROOT, assert_close, counting


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


def torch_network():
    def separable(ins, outs):
        return torch.nn.Sequential(
            torch.nn.Conv2d(ins, ins, 3, 2, 1, groups=ins, bias=False),
            torch.nn.Conv2d(ins, outs, 1, bias=False),
            torch.nn.BatchNorm2d(outs),
            torch.nn.ReLU(),
        )

    stem = torch.nn.Conv2d(1, 16, 3, padding=1), torch.nn.ReLU()
    return torch.nn.Sequential(
        *stem, separable(16, 32), separable(32, 32), torch.nn.Flatten(), torch.nn.Linear(128, 10)
    )


@pytest.mark.gpu
@pytest.mark.slow
def test_the_first_losses_match_pytorchs(backend, example):
    digits, total_steps = example("train_digits"), 220
    images, _, labels, _ = digits.digits()
    ours, theirs = digits.network(sg.random.key(0)), torch_network().double()
    for path, parameter in theirs.named_parameters():
        parameter.data.copy_(torch.tensor(ours.parameters()[path].numpy()))
    step = digits.trainer(ours, total_steps)
    optimizer = torch.optim.AdamW(theirs.parameters(), digits.PEAK_RATE, weight_decay=digits.WEIGHT_DECAY)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, total_steps)
    for x, y in itertools.islice(digits.batches(images, labels, np.random.default_rng(0)), 20):
        optimizer.zero_grad()
        logits = theirs(torch.tensor(x).double())
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(y).long(), label_smoothing=digits.LABEL_SMOOTHING)
        loss.backward()
        optimizer.step()
        scheduler.step()
        assert_close(step(x, y), loss, 1e-4)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("is_mixed", [False, True])
def test_digits_reach_97_percent(backend, example, tmp_path, is_mixed):
    half = "float16" if backend in ("vulkan", "opengl-fragment") else "bfloat16"
    autocast, epochs = (half, 8) if is_mixed else (None, 5)
    with counting() as change:
        assert example("train_digits").train(epochs, 0, tmp_path, autocast) >= 0.97
    assert change.fallbacks == 0
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_autoencoder_learns(backend, example, tmp_path):
    assert example("train_autoencoder").train(2, 0, tmp_path) < 0.9  # of the average digit's error
    assert (tmp_path / "autoencoder.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["cpu", "webgpu"], indirect=True)
def test_the_gaussian_process_finds_the_noise(backend, example, tmp_path):
    process = example("gaussian_process")
    settings, error = process.regress(60, 25, tmp_path)
    assert settings["noise"] == pytest.approx(process.NOISE, rel=0.25)
    assert error < 0.6 * process.NOISE
    assert (tmp_path / "gaussian_process.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["digits", "autoencoder"])
def test_from_the_command_line(name, tmp_path):
    command = [sys.executable, ROOT / "examples" / f"train_{name}.py", "--device", "cpu", "--epochs", "1"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "100%" in result.stderr
    assert (tmp_path / "out" / f"{name}.png").exists()
