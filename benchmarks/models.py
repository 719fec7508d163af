"""The benchmark networks, with seeded random weights, as PyTorch modules and as ONNX files."""

import functools
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

from benchmarks.measuring import normal, sized
from tests import architectures

_folder = tempfile.TemporaryDirectory(prefix="shadergrad-benchmarks-")


class _Encoder(torch.nn.Module):
    def __init__(self, transformers):
        super().__init__()
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
        config = transformers.BertConfig(**sizes, attn_implementation="eager")
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, ids):
        return self.bert(input_ids=ids, attention_mask=(ids > 0).long()).last_hidden_state


def _torchvision(name, stand_in):
    """torchvision's architecture. Without it, the tests' own copy of the same one, where there is one."""
    try:
        import torchvision
    except (ImportError, RuntimeError):
        return stand_in() if stand_in else pytest.skip("torchvision is missing")
    module = torchvision.models.get_model(name)
    if name.startswith("vit"):
        module.heads.head.reset_parameters()  # it starts at zero, which would make any answer look right
    return module


# The module, and the shape of one sample.
_NETWORKS = {
    "MobileNetV2": (lambda: _torchvision("mobilenet_v2", architectures.MobileNetV2), (3, 224, 224)),
    "ResNet-50": (lambda: _torchvision("resnet50", None), (3, 224, 224)),
    "ViT-B16": (lambda: _torchvision("vit_b_16", None), (3, 224, 224)),
    "U-Net": (lambda: architectures.UNet(width=sized(64, 4)), (3, 256, 256)),
    "MiniLM": (lambda: _Encoder(pytest.importorskip("transformers")), (128,)),
}


class Network(NamedTuple):
    module: torch.nn.Module
    path: str  # its input is named "x", and its output "y"


def sample(name, batch, size=None):
    shape = (batch, *_NETWORKS[name][1])
    if name == "MiniLM":
        return np.random.default_rng(0).integers(1, 30000, shape)
    return normal(*shape[:2], *(size or sized(shape[2:], (32, 32))))


@functools.cache
def module_of(name):
    torch.manual_seed(0)
    module = _NETWORKS[name][0]()
    norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for layer in norms:
        layer.momentum = 1.0
        torch.nn.init.normal_(layer.bias, 0.5, 0.1)
    if norms:  # statistics from real activations, so that they neither vanish nor blow up
        with torch.no_grad():
            module.train()(torch.tensor(sample(name, 4)))
    return module.eval().requires_grad_(False)


@functools.cache
def network(name, batch=None):
    """With fixed sizes, which every runtime can optimise for, or without a `batch` with free ones."""
    module, path = module_of(name), str(Path(_folder.name) / f"{name.replace('-', '')}_{batch}.onnx")
    free = None if batch else {"x": {0: "batch", 2: "height", 3: "width"}}
    with warnings.catch_warnings(action="ignore"), torch.enable_grad():
        module.requires_grad_(True)  # or attention takes a fused path that can't be exported
        x = torch.tensor(sample(name, batch or 1))
        torch.onnx.export(module, x, path, input_names=["x"], output_names=["y"], dynamic_axes=free, dynamo=False)
    return Network(module.requires_grad_(False), path)


@functools.cache
def expected(name, batch, size=None):
    return module_of(name)(torch.tensor(sample(name, batch, size))).numpy()
