"""Writes docs/pytorch-operators.md: `python -m tests.pytorch.conformance [--backend NAME] [--samples COUNT]`."""

import argparse
import textwrap
from collections import Counter, defaultdict

import torch
from tqdm import tqdm

from tests.pytorch import samples
from tests.pytorch.samples import FAILS, MISSING, PASSES, SHAPES_ONLY, UNTRACED, WRONG
from tests.support import BACKENDS, ROOT, using

PAGE = ROOT / "docs" / "pytorch-operators.md"

# Each outcome's heading, and what it means.
SECTIONS = {
    PASSES: ("Pass", "Values and gradients agree, and no operator is left to PyTorch"),
    SHAPES_ONLY: ("Random or uninitialised", "No operator is left to PyTorch. Only shapes and types can be compared."),
    MISSING: ("Partly in PyTorch", "Right, with a counted fallback. `convert` refuses them."),
    UNTRACED: ("Not traced", "PyTorch makes no graph of a sample, or a faulty one"),
    FAILS: ("Raise an error", "Where eager PyTorch gives a result"),
    WRONG: ("Wrong", "A number differs"),
}


def _section(outcome, verdicts):
    names = defaultdict(list)
    for name, verdict in sorted(verdicts.items()):
        if verdict.outcome == outcome:
            names[verdict.detail.replace("|", "\\|")].append(f"`{name}`")
    if not names or outcome == PASSES:
        return []
    if outcome == SHAPES_ONLY:
        body = textwrap.wrap(", ".join(names[""]), 120)
    else:
        body = [f"| Operators | {'Left to PyTorch' if outcome == MISSING else 'Why'} |", "|---|---|"]
        body += [f"| {', '.join(group)} | {detail} |" for detail, group in names.items()]
    return ["", f"## {SECTIONS[outcome][0]}", "", *body]


def page(verdicts, backend, count):
    counts = Counter(verdict.outcome for verdict in verdicts.values())
    introduction = (
        f"`python -m tests.pytorch.conformance` writes this page. It takes up to {count} of PyTorch "
        f"{torch.__version__.partition('+')[0]}'s own samples for each of the {len(verdicts)} operators in its `op_db` "
        f"that accept `float32`, and runs them through the [compile backend](pytorch.md) on `{backend}`. Results, "
        "changed inputs and gradients are compared with eager PyTorch's, and so are the gradients that `convert` would "
        f"give. An element may be off by {samples.TOLERANCE:g} of its own size plus {samples.TOLERANCE / 10:g} of the "
        "largest one's (or of 1), or by twice PyTorch's own rounding error."
    )
    lines = ["# PyTorch operators", "", *textwrap.wrap(introduction, 120), ""]
    lines += ["| Outcome | Operators | Meaning |", "|---|---|---|"]
    lines += [f"| {heading} | {counts[outcome]} | {meaning} |" for outcome, (heading, meaning) in SECTIONS.items()]
    lines += ["", "Every operator that isn't named below passes."]
    lines += [line for outcome in SECTIONS for line in _section(outcome, verdicts)]
    lines += ["", "## Other gradients after `convert`", ""]
    lines += [
        "PyTorch's gradient of these isn't the derivative. `torch.compile` gives it, and `convert` doesn't.",
        "",
    ]
    lines += [f"- `{name}`: {reason}" for name, reason in samples.OTHER_GRADIENTS.items()]
    return "\n".join(lines) + "\n"


def listed():
    """The outcome of each operator that the page names."""
    sections = {part.partition("\n")[0]: part for part in PAGE.read_text(encoding="utf-8").split("\n## ")[1:]}
    return {
        name: outcome
        for outcome, (heading, _) in SECTIONS.items()
        for name in samples.operators()
        if f"`{name}`" in sections.get(heading, "")
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=BACKENDS, default="webgpu")
    parser.add_argument("--samples", type=int, default=3, help="at most this many for each operator")
    arguments = parser.parse_args()
    with using(arguments.backend):
        verdicts = {name: samples.check(name, arguments.samples) for name in tqdm(samples.operators())}
    PAGE.write_text(page(verdicts, arguments.backend, arguments.samples), encoding="utf-8")


if __name__ == "__main__":
    main()
