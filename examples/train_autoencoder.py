"""Train an autoencoder with transposed convolutions on scikit-learn's digits, and draw what it reconstructs."""

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange
from train_digits import BATCH, batches, digits, run_from_command_line

import shadergrad as sg
from shadergrad import nn

CODE_SIZE, SHOWN = 12, 12


class Autoencoder(nn.Module):
    """From 8x8 pixels to a short code, and back to each pixel's logit."""

    def __init__(self, key):
        keys = iter(sg.random.split(key, 6))
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 8, 3, stride=2, padding=1, key=next(keys)),
            nn.leaky_relu,
            nn.Conv2d(8, 16, 3, stride=2, padding=1, key=next(keys)),
            nn.leaky_relu,
            lambda x: x.reshape(len(x), -1),
            nn.Linear(16 * 2 * 2, CODE_SIZE, key=next(keys)),
        )
        self.decoder = nn.Sequential(
            nn.Linear(CODE_SIZE, 16 * 2 * 2, key=next(keys)),
            nn.leaky_relu,
            lambda x: x.reshape(len(x), 16, 2, 2),
            nn.ConvTranspose2d(16, 16, 4, stride=2, padding=1, key=next(keys)),
            nn.leaky_relu,
            nn.ConvTranspose2d(16, 1, 4, stride=2, padding=1, key=next(keys)),
        )

    def __call__(self, images):
        return self.decoder(self.encoder(images))


def draw(originals, reconstructions, path):
    figure = Figure(figsize=(9, 2.4), layout="constrained")
    titles = "Held-out digits", f"Reconstructed from {CODE_SIZE} numbers each"
    for axes, images, title in zip(figure.subplots(2), (originals, reconstructions), titles, strict=True):
        axes.imshow(np.hstack(np.pad(images[:SHOWN, 0], ((0, 0), (0, 0), (0, 1)))), cmap="gray_r", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def train(epochs, seed, folder):
    images, held_out, labels, _ = digits()
    model, rng = Autoencoder(sg.random.key(seed)), np.random.default_rng(seed)
    optimizer = sg.optim.Adam(model, sg.optim.cosine_decay(0.015, epochs * (len(images) // BATCH)))

    @sg.jit
    def step(images):
        gradients = sg.grad(lambda model: nn.binary_cross_entropy_with_logits(model(images), images))(model)
        optimizer.update(model, gradients)

    for _ in trange(epochs, desc=f"Training on {optimizer.steps.device}", unit="epoch"):
        for batch, _ in batches(images, labels, rng):
            step(batch)
        sg.synchronize()
    reconstructions = nn.sigmoid(model(held_out)).numpy()
    error, baseline = (np.mean((guess - held_out) ** 2) for guess in (reconstructions, images.mean(0)))
    draw(held_out, reconstructions, folder / "autoencoder.png")
    print(f"Held-out mean squared error: {error:.4f}, against {baseline:.4f} for the average digit")
    print(f"Wrote {folder / 'autoencoder.png'}")
    return error / baseline


if __name__ == "__main__":
    run_from_command_line(train, __doc__, epochs=10)
