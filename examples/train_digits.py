"""Train a depthwise-separable network on scikit-learn's 8x8 digits, and plot its progress."""

import argparse
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

import shadergrad as sg
from shadergrad import nn

BATCH, PEAK_RATE, WEIGHT_DECAY, LABEL_SMOOTHING = 32, 0.02, 0.05, 0.1


def digits():
    """Training images, held-out images, and the labels of each."""
    data = load_digits()
    images = (data.images[:, None] / 16).astype(np.float32)
    return train_test_split(images, data.target.astype(np.int32), test_size=0.2, random_state=0, stratify=data.target)


def separable(ins, outs, key):
    """A strided 3x3 filter for each channel, and then a 1x1 convolution that mixes the channels."""
    first, second = sg.random.split(key)
    return nn.Sequential(
        nn.Conv2d(ins, ins, 3, stride=2, padding=1, groups=ins, bias=False, key=first),
        nn.Conv2d(ins, outs, 1, bias=False, key=second),
        nn.BatchNorm(outs),
        nn.relu,
    )


def network(key):
    keys = sg.random.split(key, 4)
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1, key=keys[0]),
        nn.relu,
        separable(16, 32, keys[1]),
        separable(32, 32, keys[2]),
        lambda x: x.reshape(len(x), -1),
        nn.Linear(32 * 2 * 2, 10, key=keys[3]),
    )


def trainer(model, total_steps, autocast=None):
    """A function that trains `model` on one batch, as one replay, and returns the loss."""
    optimizer = sg.optim.AdamW(model, sg.optim.cosine_decay(PEAK_RATE, total_steps), weight_decay=WEIGHT_DECAY)
    # Small gradients would vanish in float16. bfloat16 has the range of float32.
    scaler = sg.optim.LossScaler() if autocast == "float16" else None

    def loss_of(model, images, labels):
        with sg.options(autocast=autocast):
            return nn.cross_entropy(model(images, training=True), labels, label_smoothing=LABEL_SMOOTHING)

    @sg.jit
    def step(images, labels):
        if scaler:
            loss, gradients = scaler.value_and_grad(loss_of)(model, images, labels)
            scaler.update(optimizer, model, gradients)
        else:
            loss, gradients = sg.value_and_grad(loss_of)(model, images, labels)
            optimizer.update(model, gradients)
        return loss

    return step


@sg.jit
def accuracy(model, images, labels):
    return (model(images).argmax(1) == labels).mean()


def batches(images, labels, rng):
    """All of one size, so that one trace serves them."""
    for chosen in rng.permutation(len(images))[: len(images) // BATCH * BATCH].reshape(-1, BATCH):
        yield images[chosen], labels[chosen]


def plot(losses, accuracies, title, path):
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(losses, linewidth=1)
    left.set(xlabel="step", ylabel="training loss")
    right.plot(range(1, len(accuracies) + 1), 100 * np.array(accuracies), marker="o")
    right.set(xlabel="epoch", ylabel="held-out accuracy, %")
    figure.suptitle(title)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def train(epochs, seed, folder, autocast=None):
    images, held_out_images, labels, held_out_labels = digits()
    model, rng = network(sg.random.key(seed)), np.random.default_rng(seed)
    device, total_steps = model[0].weight.device, epochs * (len(images) // BATCH)
    step, losses, accuracies = trainer(model, total_steps, autocast), [], []
    with tqdm(total=total_steps, desc=f"Training on {device}", unit="step") as progress:
        for _ in range(epochs):
            epoch_losses = []  # they stay on the device until the epoch ends
            for batch in batches(images, labels, rng):
                epoch_losses.append(step(*batch))
                progress.update()
            losses += map(float, epoch_losses)
            accuracies.append(float(accuracy(model, held_out_images, held_out_labels)))
            progress.set_postfix_str(f"loss {losses[-1]:.3f}, held out {accuracies[-1]:.1%}")
    plot(losses, accuracies, f"Digits on {device}: {device.name}", folder / "digits.png")
    sg.save(folder / "digits.safetensors", model)
    print(f"Held-out accuracy: {accuracies[-1]:.1%} of {len(held_out_labels)} digits")
    print(f"Wrote {folder / 'digits.png'} and {folder / 'digits.safetensors'}")
    return accuracies[-1]


def run_from_command_line(train, description, epochs, takes_autocast=False):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", help="webgpu, vulkan, opengl, cpu, webgpu:1...; default: the best")
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to; default: out")
    if takes_autocast:
        parser.add_argument("--autocast", choices=["float16", "bfloat16"], help="train in mixed precision")
    arguments = parser.parse_args()
    if arguments.epochs < 1 or arguments.seed < 0:
        parser.error("--epochs must be at least 1, and --seed at least 0")
    try:
        with sg.options(strict=True, **({"device": arguments.device} if arguments.device else {})):
            train(arguments.epochs, arguments.seed, arguments.out, *([arguments.autocast] if takes_autocast else []))
    except (sg.BackendError, ValueError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    run_from_command_line(train, __doc__, epochs=8, takes_autocast=True)
