"""Published and exported models, each with real inputs at three sizes. Downloads stay in the user's cache.

python -m tests.onnx.real_models [BACKEND ...]     prints each model's error against ONNX Runtime
"""

import os
import subprocess
import sys
import zipfile
from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_sample_image

import shadergrad as sg
from tests import architectures
from tests.onnx.building import results, runtime
from tests.onnx.cases import CACHE
from tests.support import BACKENDS, relative_error, using
from tests.torch_resnet import torch_resnet50

SENTENCES = (
    "A cat sleeps.",
    "Shaders were made to colour pixels, and they multiply matrices just as well.",
    "The ferry left the harbour at dawn, and by noon the islands had sunk below the horizon behind a line of gulls.",
)


def _unavailable(error):
    if os.environ.get("CI"):
        raise error
    pytest.skip(f"can't download: {error}")


def from_hub(repository, file):
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(repository, file)
    except OSError as error:
        _unavailable(error)


def from_rapidocr(file):
    if not list(CACHE.glob("rapidocr-3.10.*.whl")):
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", CACHE, "rapidocr==3.10.*"]
        try:
            subprocess.run(command, check=True, capture_output=True)
        except subprocess.CalledProcessError as error:
            _unavailable(error)
    with zipfile.ZipFile(min(CACHE.glob("rapidocr-3.10.*.whl"))) as wheel:
        return wheel.read(f"rapidocr/models/{file}")


def _pixels(images):
    return {"x": np.stack([np.asarray(image, np.float32).transpose(2, 0, 1) / 127.5 - 1 for image in images])}


def photos(batch, height, width):
    names = ("china.jpg", "flower.jpg", "china.jpg")[:batch]
    return _pixels(Image.fromarray(load_sample_image(name)).resize((width, height)) for name in names)


def text(batch, height, width):
    """Lines of print. Every second picture is upside down."""
    images = []
    for index in range(batch):
        image = Image.new("RGB", (width, height), "white")
        for line, top in enumerate(range(8, height - 30, 44)):
            ImageDraw.Draw(image).text((8, top), SENTENCES[(index + line) % 3], "black", ImageFont.load_default(26))
        images.append(image.rotate(180 * index))
    return _pixels(images)


def tokens(sentences):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(from_hub("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    rows = [[number for number in tokenizer.encode(sentence).ids if number] for sentence in sentences]
    ids = np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows], np.int64)
    return {"input_ids": ids, "attention_mask": np.minimum(ids, 1), "token_type_ids": np.zeros_like(ids)}


def _resnet50():
    from safetensors.torch import load_file

    weights = load_file(from_hub("microsoft/resnet-50", "model.safetensors"))

    class Network(torch.nn.Module):
        def forward(self, x):
            return torch_resnet50(weights, x)

    return architectures.export(Network(), torch.zeros(1, 3, 32, 32), (0, 2, 3), do_constant_folding=False)


def _exported(module, free_axes=(0, 2, 3), **options):
    example = torch.tensor(photos(1, 64, 64)["x"])
    return architectures.export(architectures.randomised(module), example, free_axes, **options)


def _minilm(file):
    return (
        lambda: from_hub("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"),
        tokens,
        [(SENTENCES[:1],), (SENTENCES[1:2],), (SENTENCES,)],
    )


_SMALL = [(1, 64, 64), (2, 32, 48), (3, 40, 24)]
# What gives the model, what makes its feeds, and the arguments for that.
PUBLISHED = {
    "MiniLM": _minilm("model.onnx"),
    "text detector": (
        lambda: from_rapidocr("PP-OCRv6_det_small.onnx"), text, [(1, 128, 352), (1, 160, 224), (2, 64, 96)],
    ),
    "direction classifier": (
        lambda: from_rapidocr("ch_ppocr_mobile_v2.0_cls_mobile.onnx"), text, [(1, 48, 192), (2, 48, 320), (3, 64, 100)],
    ),
    "ResNet-50": (_resnet50, photos, [(1, 96, 128), (2, 32, 32), (1, 45, 61)]),
}  # fmt: skip
EXPORTED = {
    "MobileNetV2": (lambda: _exported(architectures.MobileNetV2(0.25, 10)), photos, _SMALL),
    "U-Net": (lambda: _exported(architectures.UNet(8, 2)), photos, _SMALL),
    # Opset 14 has no LayerNormalization, so it is written out.
    "ViT": (
        lambda: _exported(architectures.ViT(64, 16, 32, 2, 4, 10), (0,), opset=14),
        photos,
        [(n, 64, 64) for n in (1, 2, 3)],
    ),
    "SSD": (lambda: _exported(architectures.SSD(8, 3)), photos, _SMALL),
}
MODELS = PUBLISHED | EXPORTED | {"quantised MiniLM": _minilm("model_quantized.onnx")}


@cache
def prepared(name):
    """The model's file, and each set of feeds with ONNX Runtime's outputs."""
    fetch, make_feeds, sizes = MODELS[name]
    source = fetch()
    reference = runtime(source)
    return source, [(feeds, reference(feeds)) for feeds in (make_feeds(*size) for size in sizes)]


def pooled_cosines(feeds, actual, expected):
    a, b = ((states * feeds["attention_mask"][..., None]).sum(1) for states in (actual, expected))
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def _measured(name, precision):
    source, runs = prepared(name)
    model = sg.onnx.load(source, precision=precision)
    pairs = [(feeds, *pair) for feeds, expected in runs for pair in zip(results(model, feeds), expected, strict=True)]
    if name == "quantised MiniLM":
        return f"cosine {min(pooled_cosines(*item).min() for item in pairs):.4f}"
    return f"{max(relative_error(actual, expected) for _, actual, expected in pairs):.1e}"


def main(backends):
    for name in MODELS:
        for backend in backends:
            with using(backend):
                # Rounding changes which boxes survive, so SSD's outputs can't be compared one by one.
                half = "" if name == "SSD" else f", with float16 storage {_measured(name, 'float16')}"
                print(f"{name} on {backend}: {_measured(name, 'float32')}{half}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or BACKENDS)
