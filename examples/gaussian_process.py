"""Fit a Gaussian process to noisy samples of a curve, by the gradient of its likelihood, and draw its prediction."""

import argparse
import math
import sys
from pathlib import Path

from matplotlib.figure import Figure

import shadergrad as sg

NOISE = 0.2  # of the samples. The fit has to find it.
LEAST_VARIANCE = 1e-4  # of the noise, which keeps the covariance definite in float32


def curve(x):
    return sg.sin(3 * x) + 0.3 * x


def samples(key, count):
    """None lie between 0.5 and 2, so the prediction should be unsure there."""
    for_places, for_noise = sg.random.split(key)
    x = sg.random.uniform(for_places, (count,), minval=-4, maxval=2.5)
    x = sg.where(x > 0.5, x + 1.5, x)
    return x, curve(x) + NOISE * sg.random.normal(for_noise, (count,))


def covariance(logarithms, a, b):
    distances = (a[:, None] - b) / sg.exp(logarithms["length"])
    return sg.exp(2 * logarithms["height"] - distances**2 / 2)


def noisy_factor(logarithms, x):
    variance = sg.exp(2 * logarithms["noise"]) + LEAST_VARIANCE
    return sg.linalg.cholesky(covariance(logarithms, x, x) + variance * sg.eye(len(x)))


def loss(logarithms, x, y):
    """The negative log marginal likelihood, per sample."""
    factor = noisy_factor(logarithms, x)
    whitened = sg.linalg.solve_triangular(factor, y, lower=True)
    return (whitened**2 / 2 + sg.log(sg.diag(factor))).mean() + math.log(2 * math.pi) / 2


def predict(logarithms, x, y, places):
    """The curve's mean and standard deviation at `places`."""
    factor, between = noisy_factor(logarithms, x), covariance(logarithms, x, places)
    explained = sg.linalg.solve_triangular(factor, between, lower=True)
    variance = sg.exp(2 * logarithms["height"]) - (explained**2).sum(0)
    return sg.linalg.cho_solve(factor, y) @ between, sg.sqrt(sg.maximum(variance, 0))


def fit(x, y, steps):
    logarithms = {name: sg.zeros(()) for name in ("length", "height", "noise")}
    optimizer = sg.optim.Adam(logarithms, sg.optim.cosine_decay(0.2, steps))

    @sg.jit
    def step(x, y):
        optimizer.update(logarithms, sg.grad(loss)(logarithms, x, y))

    for _ in range(steps):
        step(x, y)
    return logarithms


def draw(x, y, places, mean, spread, path):
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes, across = figure.subplots(), places.numpy()
    low, high = (mean - 2 * spread).numpy(), (mean + 2 * spread).numpy()
    axes.fill_between(across, low, high, alpha=0.25, label="Two standard deviations")
    axes.plot(across, mean.numpy(), label="Prediction")
    axes.plot(across, curve(places).numpy(), "--", label="True curve")
    axes.plot(x.numpy(), y.numpy(), "k.", markersize=2, label="Samples")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def regress(count, steps, folder):
    """Gives the fitted settings, and the prediction's root mean square error at the samples."""
    x, y = samples(sg.random.key(0), count)
    logarithms, places = fit(x, y, steps), sg.linspace(-5, 5, 400)
    mean, spread = sg.jit(predict)(logarithms, x, y, places)
    draw(x, y, places, mean, spread, folder / "gaussian_process.png")
    settings = {name: math.exp(value.item()) for name, value in logarithms.items()}
    error = sg.sqrt(((sg.interp(x, places, mean) - curve(x)) ** 2).mean()).item()
    print(f"Fitted on {x.device}: " + ", ".join(f"{name} {value:.3f}" for name, value in settings.items()))
    print(f"The samples' noise is {NOISE}, and the prediction's error {error:.3f}")
    print(f"Wrote {folder / 'gaussian_process.png'}")
    return settings, error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="webgpu, vulkan, opengl, cpu, webgpu:1...; default: the best")
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to; default: out")
    arguments = parser.parse_args()
    if arguments.samples < 1 or arguments.steps < 1:
        parser.error("--samples and --steps must be at least 1")
    try:
        with sg.options(strict=True, cpu_forward=False, **({"device": arguments.device} if arguments.device else {})):
            regress(arguments.samples, arguments.steps, arguments.out)
    except (sg.BackendError, ValueError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
