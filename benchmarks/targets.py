"""The speed targets, and the table that sets each beside what a run measured."""

import re
import statistics
from typing import NamedTuple

_OURS, _TORCH, _ORT = "webgpu|vulkan", "PyTorch", "ONNX Runtime"


class Target(NamedTuple):
    """Patterns match the start of a name. Of several contenders that match, the best counts."""

    works: str
    ours: str
    peer: str | float  # a number is a fixed figure, in the work's unit
    gain: float = 1  # how many times better than the peer ours must be. Below 1, it may be that much worse.
    is_mean: bool = False  # the works' geometric mean counts, not each work


TARGETS = {
    "Language models": [
        *(Target(r"(135M|1B) in .*a reply of \d+$", f"vulkan, {how}", "llama", 1.5) for how in ("greedy", "top_p")),
        *(Target(r"(135M|1B) in .*a reply of \d+$", f"webgpu, {how}", "llama") for how in ("greedy", "top_p")),
        Target(r"(135M|1B) in .*a prompt", "vulkan", "llama", 2),
        Target(r".* in .*: memory on", "held", "the weights", 1 / 1.15),
        Target("SmolLM2's shape in ONNX", f"({_OURS}), median", f"{_ORT}.*median", 2),
    ],
    "Scientific computing": [
        Target("ten stencil|forces between|L1 distances", _OURS, _TORCH, 5),
        Target("sort|top 50|cumulative sum|argmax of 10⁷|histogram|LSTM.*batch 1$", _OURS, _TORCH, 1 / 1.5),
        Target("rfft2", _OURS, _TORCH, 1 / 2),
        Target(r"cholesky|solve \(", _OURS, _TORCH, 1 / 3),
        Target("solve many", _OURS, _TORCH),
        Target("Causal attention", _OURS, _TORCH, 1 / 1.2),
    ],
    "PyTorch models": [
        Target(r".* from PyTorch, batch \d+$", "torch.compile", "ONNX file", 1 / 1.2),
        Target(r"GPT training step, \w+$", _OURS, _TORCH),
        Target(r"GPT training step, \w+: memory", _OURS, _TORCH, 1 / 1.2),
    ],
    "Mechanisms": [
        Target("SSD", "forwarded", "not forwarded"),
        Target("backprop-input, compute, (8x6x256 to 16x12x256$|3 channels)", "packed", "one-value", 2.5),
        Target(r"compiling [\w-]+, opengl-\w+$", "parallel", "serial", 2),
        Target("import to first result", "opengl-compute", "webgpu", 1 / 1.5),
        Target("depthwise NCHW float32.*filter 3", "shared", _TORCH, 3),
        Target("programs compiled", "20 further sizes", 0),
        *(Target("MiniLM, each length", f"{on}, new, median", f"{on}, repeated", 1 / 2) for on in ("webgpu", "vulkan")),
    ],
    "Networks and products": [
        Target("import to first result", "webgpu", _ORT),
        *(Target(r"matmul \(1, 4096, 4096\) @", on, "cuBLAS", 0.9) for on in ("webgpu", "vulkan")),
        Target(r"matmul \(1, 4096, 4096\) @", "opengl-compute", "cuBLAS", 0.8),
        Target(r"float16 matmul \(1, 4096, 4096\) @", "vulkan", 2 * 4096**3 / 300e9),  # 300 TFLOP/s, in ms
        Target("MobileNetV2, batch 1$", "vulkan", 0.5),
        Target("(MobileNetV2|ResNet-50), batch", "vulkan", "webgpu"),
        Target("torchvision", _OURS, "PyTorch eager"),
        *(Target(f"torchvision.*batch {n}$", _OURS, "PyTorch CUDA graph", is_mean=True) for n in (1, 32)),
    ],
}


def _best(rows, pattern):
    """The contender's name, value and unit, or None. Of rates the highest is best, and of all else the lowest."""
    found = [row[:3] for row in rows if row[1] is not None and re.match(pattern, row[0])]
    return min(found, key=lambda row: -row[1] if row[2].endswith("/s") else row[1], default=None)


def _comparison(target, rows):
    """The gain, and both figures as text. None if either wasn't measured."""
    ours = _best(rows, target.ours)
    peer = _best(rows, target.peer) if isinstance(target.peer, str) else ("at most", target.peer, "")
    if ours is None or peer is None:
        return None
    more, less = (ours[1], peer[1]) if ours[2].endswith("/s") else (peer[1], ours[1])
    return more / less if less else 1.0, f"{ours[0]} {ours[1]:.4g} {ours[2]}; {peer[0]} {peer[1]:.4g}"


def _outcomes(target, works):
    compared = {work: _comparison(target, rows) for work, rows in works.items() if re.match(target.works, work)}
    if target.is_mean and (gains := [comparison[0] for comparison in compared.values() if comparison]):
        return {target.works: (statistics.geometric_mean(gains), f"the geometric mean of {len(gains)}, {target.peer}")}
    return compared or {target.works: None}


def table(works):
    """`works` has each work's rows: contender, value, unit and note."""
    lines = []
    for heading, targets in TARGETS.items():
        lines.append(heading)
        for target in targets:
            for work, outcome in _outcomes(target, works).items():
                gain, figures = outcome or (None, target.ours)
                verdict = "not measured" if gain is None else "met" if gain >= target.gain else "MISSED"
                measured = "" if gain is None else f"{gain:.2f}x"
                lines.append(f"    {verdict:<13}{measured:>7} of {target.gain:.2f}x   {work}: {figures}")
    return "\n".join(lines)
