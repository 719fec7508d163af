"""The benchmark networks, with seeded random weights, as PyTorch modules and as ONNX files."""

import copy
import functools
import hashlib
import os
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measuring import is_full_size, normal, sized
from tests import architectures
from tests.support import ROOT

_SMALL_SIDE = 32  # of pictures, on a software driver


def _kept(name, write):
    """A file in out/ that `write(path)` makes once for this version of the networks, since exporting is slow."""
    sources = Path(__file__).read_text() + Path(architectures.__file__).read_text()
    version = hashlib.sha256(f"{sources} {torch.__version__} {is_full_size()}".encode()).hexdigest()[:12]
    path = ROOT / "out" / f"networks-{version}" / name.replace("-", "")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(unfinished := path.with_name(f"unfinished_{os.getpid()}_{path.name}"))
        unfinished.replace(path)
    return str(path)


class _Encoder(torch.nn.Module):
    def __init__(self, width, layers):
        super().__init__()
        transformers = pytest.importorskip("transformers")
        sizes = {"hidden_size": width, "num_hidden_layers": layers, "intermediate_size": 4 * width}
        config = transformers.BertConfig(**sizes, num_attention_heads=12, attn_implementation="eager")
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, ids):
        return self.bert(input_ids=ids, attention_mask=(ids > 0).long()).last_hidden_state


def _torchvision(name, stand_in):
    """torchvision's architecture. Without it, the tests' own copy of the same one, where there is one."""
    try:
        import torchvision
    except (ImportError, RuntimeError):
        return stand_in() if stand_in else pytest.skip("torchvision is missing")
    if not name.startswith("vit"):
        return torchvision.models.get_model(name)
    module = torchvision.models.get_model(name, image_size=sized(224, _SMALL_SIDE))
    module.heads.head.reset_parameters()  # it starts at zero, which would make any answer look right
    return module


# The module, and the shape of one sample.
_NETWORKS = {
    "MobileNetV2": (lambda: _torchvision("mobilenet_v2", architectures.MobileNetV2), (3, 224, 224)),
    "ResNet-50": (lambda: _torchvision("resnet50", None), (3, 224, 224)),
    "ViT-B16": (lambda: _torchvision("vit_b_16", None), (3, 224, 224)),
    "U-Net": (lambda: architectures.UNet(width=sized(64, 4)), (3, 256, 256)),
    "MiniLM": (lambda: _Encoder(384, 6), (128,)),
    "BERT": (lambda: _Encoder(*sized((768, 12), (96, 2))), (128,)),
}


def sample(name, batch, size=None):
    shape = (batch, *_NETWORKS[name][1])
    if len(shape) == 2:
        return np.random.default_rng(0).integers(1, 30000, sized(shape, (batch, 4)))
    return normal(*shape[:2], *(size or sized(shape[2:], (_SMALL_SIDE, _SMALL_SIDE))))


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


def onnx_file(name, batch=None):
    """With fixed sizes, which every runtime can optimise for, or without a `batch` with free ones.

    Its input is named "x", and its output "y".
    """

    def export(path):
        # Without gradients, attention takes a fused path that can't be exported.
        module, x = copy.deepcopy(module_of(name)).requires_grad_(True), torch.tensor(sample(name, batch or 1))
        axes = {0: "batch", 1: "length"} if x.ndim == 2 else {0: "batch", 2: "height", 3: "width"}
        free = None if batch else {"x": axes}
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(module, x, path, input_names=["x"], output_names=["y"], dynamic_axes=free, dynamo=False)

    return _kept(f"{name}_{batch}.onnx", export)


def ncnn_files(name):
    """Converted by pnnx from the module that the ONNX file comes from."""
    import pnnx

    x = torch.tensor(sample(name, 1))
    script = Path(_kept(f"{name}.pt", lambda path: torch.jit.trace(module_of(name), x).save(path)))
    files = script.with_suffix(".ncnn.param"), script.with_suffix(".ncnn.bin")
    if not files[1].exists():
        shape = ",".join(map(str, x.shape))
        subprocess.run([pnnx.EXEC_PATH, script, f"inputshape=[{shape}]", "fp16=0"], check=True, capture_output=True)
    return tuple(map(str, files))


def expected(name, batch, size=None):
    """PyTorch's answer on the CPU."""

    def compute(path):
        np.save(path, module_of(name)(torch.tensor(sample(name, batch, size))).numpy())

    return np.load(_kept(f"{name}_{batch}_{'x'.join(map(str, size or ()))}.npy", compute))


@functools.cache
def flops_a_sample(name):
    module = copy.deepcopy(module_of(name)).requires_grad_(True)  # the fused attention paths aren't counted
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(torch.tensor(sample(name, 1)))
    return counter.get_total_flops()
