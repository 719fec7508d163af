"""ResNet as a plain function of its weights, which are named as in the microsoft/resnet-50 checkpoint."""

import math

import numpy as np

import shadergrad as sg

REPOSITORY = "microsoft/resnet-50"
DEPTHS = (3, 4, 6, 3)
_STEM = "resnet.embedder.embedder"
_NORMALIZATION = ("running_mean", "running_var", "weight", "bias")


def _block_name(stage, block):
    return f"resnet.encoder.stages.{stage}.layers.{block}"


def _convolve(weights, name, x, stride=1):
    w = weights[f"{name}.convolution.weight"]
    x = sg.nn.conv2d(x, w, stride=stride, padding=w.shape[-1] // 2)
    return sg.nn.batch_norm(x, *(weights[f"{name}.normalization.{part}"] for part in _NORMALIZATION))


def _bottleneck(weights, name, x, stride):
    y = sg.nn.relu(_convolve(weights, f"{name}.layer.0", x))
    y = sg.nn.relu(_convolve(weights, f"{name}.layer.1", y, stride))
    y = _convolve(weights, f"{name}.layer.2", y)
    if f"{name}.shortcut.convolution.weight" in weights:
        x = _convolve(weights, f"{name}.shortcut", x, stride)
    return sg.nn.relu(x + y)


def resnet50(weights, x):
    """The logits of normalised NCHW pictures. Under `jit`, bind `weights` first so that they are folded once."""
    x = sg.nn.relu(_convolve(weights, _STEM, x, stride=2))
    x = sg.nn.max_pool2d(x, 3, stride=2, padding=1)
    for stage, depth in enumerate(DEPTHS):
        for block in range(depth):
            x = _bottleneck(weights, _block_name(stage, block), x, stride=2 if stage and not block else 1)
    return sg.mean(x, axis=(2, 3)) @ weights["classifier.1.weight"].T + weights["classifier.1.bias"]


def random_weights(seed=0):
    """NumPy weights of the checkpoint's shapes, scaled so that activations neither die nor blow up."""
    rng = np.random.default_rng(seed)
    weights = {}

    def normal(scale, *shape):
        return rng.standard_normal(shape, np.float32) * np.float32(scale)

    def add_convolution(name, inputs, outputs, size, gain=1.0):
        weights[f"{name}.convolution.weight"] = normal(math.sqrt(2 / inputs) / size, outputs, inputs, size, size)
        for part, centre in zip(_NORMALIZATION, (0, 1, gain, 0), strict=True):
            weights[f"{name}.normalization.{part}"] = centre + normal(0.05, outputs)

    channels = 64
    add_convolution(_STEM, 3, channels, 7)
    for stage, depth in enumerate(DEPTHS):
        width = 64 << stage
        for block in range(depth):
            name = _block_name(stage, block)
            if not block:
                add_convolution(f"{name}.shortcut", channels, 4 * width, 1)
            add_convolution(f"{name}.layer.0", channels, width, 1)
            add_convolution(f"{name}.layer.1", width, width, 3)
            add_convolution(f"{name}.layer.2", width, 4 * width, 1, gain=0.25)
            channels = 4 * width
    return weights | {"classifier.1.weight": normal(0.02, 1000, channels), "classifier.1.bias": normal(0.02, 1000)}


def pretrained():
    """The checkpoint's NumPy weights and its labels, from Hugging Face or its local cache."""
    import json
    from pathlib import Path

    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    labels = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text(encoding="utf-8"))["id2label"]
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    weights = {name: array for name, array in weights.items() if array.dtype == np.float32}
    return weights, [labels[str(index)] for index in range(len(labels))]


def preprocess(picture):
    """A PIL image as the network was trained to see it: the central 224 of 256 pixels, normalised, in NCHW."""
    from PIL import Image, ImageOps

    picture = ImageOps.exif_transpose(picture).convert("RGB")
    square = ImageOps.fit(picture, (256, 256), Image.Resampling.BICUBIC)
    pixels = np.asarray(square, np.float32)[16:-16, 16:-16] / 255
    pixels = (pixels - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])
