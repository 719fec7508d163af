"""Classify a picture with pretrained ResNet-50 on each GPU device, through `jit` and with no CPU fallback."""

import argparse
import statistics
import sys
import time
from importlib.resources import files

import numpy as np
import resnet
from PIL import Image

import shadergrad as sg

WARM_RUNS, WARM_SECONDS = 20, 2.0


def load_weights():
    """The weights and their labels. Without the checkpoint, random weights and no labels."""
    try:
        return resnet.pretrained()
    except OSError as error:
        print(f"Can't download {resnet.REPOSITORY}; is there a network? ({type(error).__name__})")
        print("Timing the same network on random weights instead, so there are no labels.")
        return resnet.random_weights(), None


def default_devices():
    found = [device for device in sg.devices() if device.backend != "cpu"]
    for backend in sorted({"webgpu", "opengl", "vulkan"} - {device.backend for device in found}):
        try:
            sg.zeros(1, device=backend)
        except sg.BackendError as error:
            print(f"Skipping {error}")
    return found or ["cpu"]


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def classify(device, arrays, labels, pixels):
    with sg.options(device=device, strict=True):
        weights = {name: sg.asarray(array) for name, array in arrays.items()}
        device = weights["classifier.1.bias"].device
        print(f"\n{device}: {device.name}{' (software rasteriser)' if device.is_software else ''}", flush=True)
        network = sg.jit(lambda x: sg.nn.softmax(resnet.resnet50(weights, x)))

        def run():
            return network(pixels).numpy()[0]

        before = sg.stats()
        probabilities, first = timed(run)
        cold, warm = sg.stats(), []
        while len(warm) < WARM_RUNS and sum(warm) < WARM_SECONDS:
            warm.append(timed(run)[1])
        after = sg.stats()
    for index in np.argsort(-probabilities)[:5] if labels else ():
        print(f"  {probabilities[index]:6.1%}  {labels[index]}")
    print(f"  first result   {first:.2f} s, with {cold.programs_compiled - before.programs_compiled} programs compiled")
    print(f"  warm           {statistics.median(warm) * 1e3:.1f} ms (median of {len(warm)}), NumPy in and out")
    print(f"  launches       {(after.launches - cold.launches) // len(warm)} a run")
    print(f"  CPU fallbacks  {after.fallbacks - before.fallbacks}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="default: a photograph that scikit-learn ships")
    parser.add_argument(
        "--device", action="append", help="webgpu, vulkan, opengl, cpu, webgpu:1...; default: every GPU device"
    )
    arguments = parser.parse_args()
    path = arguments.picture or files("sklearn") / "datasets" / "images" / "china.jpg"
    try:
        with Image.open(path) as picture:
            pixels = resnet.preprocess(picture)
    except OSError as error:
        parser.error(f"can't read the picture: {error}")
    print(f"Picture: {path}")
    arrays, labels = load_weights()
    try:
        for device in arguments.device or default_devices():
            classify(device, arrays, labels, pixels)
    except (sg.BackendError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
