"""Fine-tune a pretrained transformers classifier on the GPU, and hand its weights back to PyTorch.

It learns which of three teams a customer's message is for. It needs `pip install "shadergrad[torch]" transformers`.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import shadergrad as sg

BATCH, RATE = 12, 2e-4
GOODS = ("kettle", "lamp", "bicycle", "printer", "tent", "radio")
# The last two messages of each team are held out.
MESSAGES = {
    "billing": (
        "I was charged twice for the {}.",
        "Please send me an invoice for the {}.",
        "The price of the {} on my statement is wrong.",
        "Can I pay for the {} in instalments?",
        "Why did you take more money than the {} costs?",
        "My credit card was declined when I bought the {}.",
    ),
    "delivery": (
        "The {} has still not arrived.",
        "Where is the parcel with my {}?",
        "The courier left the {} at the wrong address.",
        "Can you ship the {} before Friday?",
        "Tracking says that the {} is stuck at the depot.",
        "On what day will the postman bring my {}?",
    ),
    "repairs": (
        "My {} stopped working after a week.",
        "A part of the {} has snapped off.",
        "The {} makes a strange noise.",
        "How do I fix a crack in the {}?",
        "The {} is broken and smells of smoke.",
        "Something rattles inside my faulty {}.",
    ),
}


def dataset(tokenizer, chosen):
    """The model's keyword arguments, as PyTorch's tensors. All rows are of one length, so one trace serves them."""
    rows = [
        (message.format(item), label)
        for label, messages in enumerate(MESSAGES.values())
        for message, item in itertools.product(messages[chosen], GOODS)
    ]
    texts, labels = zip(*rows, strict=True)
    return {**tokenizer(list(texts), padding=True, return_tensors="pt"), "labels": torch.tensor(labels)}


@torch.no_grad()
def accuracy(module, data):
    """Computed by PyTorch alone."""
    return (module.eval()(**data).logits.argmax(1) == data["labels"]).float().mean().item()


def fine_tune(module, data, steps):
    # The mode is fixed here: in training mode, dropout takes a key.
    model = sg.pytorch.convert(module.train(), (), {name: x[:BATCH] for name, x in data.items()})
    optimizer = sg.optim.AdamW(model, sg.optim.cosine_decay(RATE, steps))

    @sg.jit
    def step(batch, key):
        loss, gradients = sg.value_and_grad(lambda model: model(**batch, key=key).loss)(model)
        optimizer.update(model, gradients)
        return loss

    rng, key = np.random.default_rng(0), sg.random.key(0)
    with tqdm(range(steps), desc=f"Fine-tuning on {key.device}", unit="step") as progress:
        for number in progress:
            rows = rng.choice(len(data["labels"]), BATCH, replace=False)
            loss = step({name: x.numpy()[rows] for name, x in data.items()}, sg.random.fold_in(key, number))
            progress.set_postfix_str(f"loss {loss.item():.3f}")
    sg.pytorch.copy_back(model, module)


def main(name, steps, folder):
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(name)
    module = AutoModelForSequenceClassification.from_pretrained(name, id2label=dict(enumerate(MESSAGES)))
    training, held_out = dataset(tokenizer, slice(-2)), dataset(tokenizer, slice(-2, None))
    before = accuracy(module, held_out)
    fine_tune(module, training, steps)
    after = accuracy(module, held_out)
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    print(f"Held-out accuracy in PyTorch: {before:.0%} before, {after:.0%} after. Wrote {folder}")
    return before, after


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a hub name or a folder")
    parser.add_argument("--device", help="webgpu, vulkan, opengl, cpu, webgpu:1...; default: the best")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--out", type=Path, default=Path("out/classifier"), help="default: out/classifier")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    try:
        with sg.options(strict=True, **({"device": arguments.device} if arguments.device else {})):
            main(arguments.model, arguments.steps, arguments.out)
    except (sg.BackendError, ValueError, OSError) as error:
        sys.exit(str(error))
