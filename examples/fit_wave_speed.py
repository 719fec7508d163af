"""Find the speed of waves in a hidden lens from noisy sensors, by differentiating a finite-difference simulation."""

import argparse
import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Circle
from tqdm import trange

import shadergrad as sg

TRUE_SPEED, FIRST_GUESS, NOISE = 0.7, 1.0, 0.05  # outside the lens, waves have the speed 1
COURANT = 0.5  # the cells that such a wave crosses in a step
START, PULSE_WIDTH, LENS_CENTRE, LENS_RADIUS, SENSORS = 0.15, 0.04, 0.45, 0.15, 0.7  # as parts of the square's side
UPDATES = 25


def laplacian(u):
    """The square wraps around at its edges."""
    return sg.roll(u, 1, axis=0) + sg.roll(u, -1, axis=0) + sg.roll(u, 1, axis=1) + sg.roll(u, -1, axis=1) - 4 * u


def simulate(lens_speed, size):
    """A straight pulse runs through the lens. Gives the last field, and what a row of sensors saw at each step."""
    across = (sg.arange(size) + 0.5) / size
    down = across[:, None]
    in_lens = sg.hypot(across - 0.5, down - LENS_CENTRE) < LENS_RADIUS
    stiffness = (COURANT * sg.where(in_lens, lens_speed, 1.0)) ** 2

    def pulse(centre):
        return sg.broadcast_to(sg.exp(-(((down - centre) / PULSE_WIDTH) ** 2) / 2), (size, size))

    def step(fields, _):
        before, now = fields
        after = 2 * now - before + stiffness * laplacian(now)
        return (now, after), after[int(SENSORS * size)]

    (_, last), readings = sg.scan(step, (pulse(START - COURANT / size), pulse(START)), length=size * 3 // 2)
    return last, readings


def draw(field, measured, guesses, path):
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    waves, sensors, progress = figure.subplots(1, 3)
    colours = {"cmap": "RdBu_r", "vmin": -1.5, "vmax": 1.5}
    waves.imshow(field, extent=(0, 1, 1, 0), **colours)
    waves.add_patch(Circle((0.5, LENS_CENTRE), LENS_RADIUS, fill=False))
    waves.axhline(SENSORS, color="black", linestyle=":")
    waves.set(title="The fitted wave, with lens and sensors")
    sensors.imshow(measured, aspect="auto", **colours)
    sensors.set(title="What was measured", xlabel="Sensor", ylabel="Step")
    progress.plot(guesses, label="Fitted")
    progress.axhline(TRUE_SPEED, color="black", linestyle=":", label="True")
    progress.set(title="The speed in the lens", xlabel="Update")
    progress.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def fit(size, folder):
    _, readings = simulate(TRUE_SPEED, size)
    measured = readings + NOISE * sg.random.normal(sg.random.key(0), readings.shape)
    lens = {"speed": sg.asarray(FIRST_GUESS)}
    optimizer = sg.optim.Adam(lens, sg.optim.cosine_decay(0.04, UPDATES), betas=(0.5, 0.99))

    def misfit(lens):
        return ((simulate(lens["speed"], size)[1] - measured) ** 2).mean()

    @sg.jit
    def update():
        optimizer.update(lens, sg.grad(misfit)(lens))

    guesses = [FIRST_GUESS]
    for _ in trange(UPDATES, desc=f"Fitting on {measured.device}", unit="update"):
        update()
        guesses.append(lens["speed"].item())
    draw(simulate(lens["speed"], size)[0].numpy(), measured.numpy(), guesses, folder / "wave_speed.png")
    print(f"The speed in the lens is {guesses[-1]:.4f} by the fit, and {TRUE_SPEED} in truth")
    print(f"Wrote {folder / 'wave_speed.png'}")
    return guesses[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="webgpu, vulkan, opengl, cpu, webgpu:1...; default: the best")
    parser.add_argument("--size", type=int, default=128, help="the cells along each side; default: 128")
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to; default: out")
    arguments = parser.parse_args()
    if arguments.size < 24:
        parser.error("--size must be at least 24, or the pulse is narrower than a cell")
    try:
        with sg.options(strict=True, **({"device": arguments.device} if arguments.device else {})):
            fit(arguments.size, arguments.out)
    except (sg.BackendError, MemoryError, ValueError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
